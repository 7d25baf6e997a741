"""Lesions: each one's size and place, and what has changed since an earlier scan."""
