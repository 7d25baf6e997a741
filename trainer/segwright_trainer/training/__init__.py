"""The training loop, and the trials of a search."""
