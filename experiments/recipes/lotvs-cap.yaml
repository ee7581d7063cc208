# The CAP network (Fang et al., arXiv 2212.09381): EAR without the modules that EAR adds.
architecture: ear
model:
  fusion: false
  shared_attention: true
  t2i_layers: 3
  single_enhanced: 0
  cross_hypothesis: false
  lr: 1.0e-4
  schedule: plateau
data:
  batch_size: 16
trainer:
  max_epochs: 100
  gradient_clip_val: 10

when:
  paper:
    # The schedule of CAP's released code.
    model:
      finetune_text: true
      threshold: 0.5
      lr: 1.0e-6
      lr_scales: {gru: 10, classifier: 10, gaze_decoder: 100}
      schedule: step
      patience: 20
      keep: last
    data: {batch_size: 1, windows: listed, labels: window, augment: false, bilateral: false, text: true, text_dropout: 0,
      split: official}
    trainer: {max_epochs: 20}
  simulated:
    model: {lr: 7.0e-4, lr_scales: null, schedule: cosine}
    data: {batch_size: 4}
    trainer: {max_epochs: 7, gradient_clip_val: 1}
