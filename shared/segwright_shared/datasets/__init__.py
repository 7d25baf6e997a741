"""Labelled scans, checked and kept in the workspace."""
