"""Metrics as pure functions of the predictions table."""
