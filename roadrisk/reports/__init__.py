"""What a run shows: the terminal table, the pictures and the page."""
