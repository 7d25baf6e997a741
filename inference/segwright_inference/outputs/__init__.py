"""The files that a segmentation is written as."""
