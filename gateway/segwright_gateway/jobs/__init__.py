"""Studies that are segmented in the background."""
