"""The heart's function, and the checks on its mask."""
