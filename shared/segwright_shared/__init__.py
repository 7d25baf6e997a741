"""What every service needs: volumes, datasets, model cards, the workspace and the queue."""
