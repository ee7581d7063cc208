"""Training many variants of a recipe, and the sweeps that regenerate the papers' tables."""
