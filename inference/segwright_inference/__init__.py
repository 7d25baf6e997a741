"""A model applied to a study, and the files that report the result."""
