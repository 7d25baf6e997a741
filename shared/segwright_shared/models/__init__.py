"""A published model: its card, its preprocessing and its files."""
