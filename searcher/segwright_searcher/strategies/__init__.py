"""The policy gradient, and the two searches that use it."""
