"""The ways in which a dataset may lie in a user's folder."""
