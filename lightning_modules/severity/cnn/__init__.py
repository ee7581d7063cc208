"""A baseline: a plain CNN on the field image."""
