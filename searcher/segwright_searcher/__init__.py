"""Architecture search by policy gradient."""
