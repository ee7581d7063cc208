"""Accident anticipation from dashcam video, measured so that a number can be trusted."""

__version__ = "0.1.0"
