"""Crash records: readers, splits, preprocessing and batches."""
