"""Using a trained video model: on files, on a live stream, and outside Python."""
