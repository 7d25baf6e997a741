"""Each family of networks in torch."""
