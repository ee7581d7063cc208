"""A baseline: the LSTM-Transformer of the MobileNetV3-Transformer paper's section 3.3."""
