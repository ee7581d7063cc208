"""MobileNetV3-Transformer, after section 3.4 of its paper."""
