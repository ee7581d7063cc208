"""Accident anticipation from dashcam video, and injury severity from crash records."""

__version__ = "0.1.0"
