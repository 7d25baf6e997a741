"""Masks in any format, as named segments that are painted onto a grid."""
