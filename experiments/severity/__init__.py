"""Running, testing and explaining severity models."""
