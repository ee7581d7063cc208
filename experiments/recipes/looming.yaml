# Our own model, on optical flow and a frozen backbone. Both run once on each frame.
architecture: looming
model:
  lr: 0.04
  weight_decay: 0.1
  schedule: cosine
  gaze_weight: 0
  keep: last
  patience: 100
data:
  batch_size: 4
  pass_size: 4
  bilateral: false
  motion: true
  augment: false
trainer:
  max_epochs: 30
  gradient_clip_val: 1

when:
  paper:
    # It has no paper, and takes its rivals' split.
    data: {split: official}
  simulated:
    trainer: {max_epochs: 6}
