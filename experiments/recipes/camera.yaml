# CAMERA on a frozen backbone. No augmentation changes the frames, so the backbone runs once on each.
architecture: camera
model:
  lr: 1.0e-3
  weight_decay: 0.01
  schedule: cosine
  gaze_weight: 0.5
  keep: last
data:
  batch_size: 8
  bilateral: false
  augment: [blur_gaze]
trainer:
  max_epochs: 10
  gradient_clip_val: 1

when:
  paper:
    # Section 4.3.
    model:
      lr: 1.0e-4
      lr_scales: {fusion: 10, temporal: 10}
      weight_decay: 0.01
      schedule: warmup
      monitor: ap
      keep: best
      patience: 15
      read_ahead: true
      map_evidence: false
      freeze_backbone: false
      dropout: 0
    data:
      batch_size: 2
      augment: [relight, blur_gaze]
      conventional: true
      split: official
      text: true
      text_dropout: 0.1
      gaze: true
      gaze_dropout: 0
    trainer: {max_epochs: 50}
