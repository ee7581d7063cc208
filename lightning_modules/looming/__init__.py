"""Looming: a small causal model on motion and on the change in appearance."""
