"""The dense encoder-decoder."""
