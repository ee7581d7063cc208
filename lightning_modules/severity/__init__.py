"""Severity models: one folder each, on one base."""
