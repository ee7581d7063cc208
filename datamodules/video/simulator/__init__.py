"""Seeded road scenes, seen through a pinhole camera."""
