"""The multi-dimensional GRU."""
