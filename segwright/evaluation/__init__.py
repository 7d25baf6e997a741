"""Masks against their references: pairing, scores, and the figures for a paper."""
