"""Great Britain's STATS19: its files, its codes, and the variables made from them."""
