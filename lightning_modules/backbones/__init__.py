"""Pretrained networks for frames and sentences."""
