"""What runs an exported network."""
