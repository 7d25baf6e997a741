"""The numbers that a mask gives, and the checks on them."""
