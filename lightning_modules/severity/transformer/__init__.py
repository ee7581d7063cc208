"""A baseline: a Transformer with a token per variable."""
