"""What the workspace holds: moving a model out and in, and deleting."""
