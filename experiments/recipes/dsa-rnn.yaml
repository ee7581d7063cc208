# DSA-RNN (Chan et al., ACCV 2016) on the cells of a frozen backbone, which runs once on each frame.
architecture: dsa-rnn
model:
  lr: 1.0e-3
  weight_decay: 0.01
  schedule: cosine
  gaze_weight: 0
  keep: last
data:
  batch_size: 8
  bilateral: false
  augment: false
trainer:
  max_epochs: 10
  gradient_clip_val: 1

when:
  paper:
    # The schedule and widths of its released code.
    model: {lr: 1.0e-4, weight_decay: 0, schedule: constant, width: 256, patience: 30, threshold: 0.5}
    data: {batch_size: 10, labels: window, windows: listed, conventional: true, split: official}
    trainer: {max_epochs: 30}
