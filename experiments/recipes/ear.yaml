# EAR-CCPM-Net, with section 3.3.2's optimiser, batch size and epochs.
architecture: ear
model:
  lr: 1.0e-4
  schedule: plateau
data:
  batch_size: 16
trainer:
  max_epochs: 100
  gradient_clip_val: 10

when:
  paper:
    model: {finetune_text: true, threshold: 0.5}
    data: {windows: listed, labels: window, text: true, text_dropout: 0, split: official}
  simulated:
    model: {lr: 7.0e-4, schedule: cosine}
    data: {batch_size: 4}
    trainer: {max_epochs: 7, gradient_clip_val: 1}
