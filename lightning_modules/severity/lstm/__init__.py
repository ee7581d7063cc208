"""A baseline: an LSTM over the variables."""
