"""A caller's files, read into a study."""
