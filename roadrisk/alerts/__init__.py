"""CAMERA's Geo-Context alerts (section 3.6): which road user, where, and in what words."""
