"""The network to start from, its recipe, and the space to search around it."""
