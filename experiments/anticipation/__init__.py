"""Running and testing video models."""
