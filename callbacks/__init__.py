"""Lightning callbacks that turn scores into the predictions table."""
