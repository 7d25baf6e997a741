"""The names and codes of anatomy and of MR contrasts."""
