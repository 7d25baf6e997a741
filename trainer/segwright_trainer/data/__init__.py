"""From a dataset's cases to augmented batches."""
