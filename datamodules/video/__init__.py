"""Dashcam video: readers, the frame cache, windows and batches."""
