"""Backing up, restoring and moving a workspace."""
