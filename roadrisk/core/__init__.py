"""Errors, messages, files and the lookup of classes, which every other part uses."""
