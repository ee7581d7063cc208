"""Recipes, and running and reporting them."""
