"""Using a trained model on new video or records."""
