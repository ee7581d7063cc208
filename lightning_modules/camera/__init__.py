"""CAMERA: frames, text and gaze fused for a Bi-GRU, with a risk map and a moving threshold."""
