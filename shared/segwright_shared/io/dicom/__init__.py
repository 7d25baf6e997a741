"""DICOM reading: files become frames, frames become stacks, and a chosen stack a volume."""

MANUFACTURER = "Segwright"
"""The Manufacturer of the objects that we write, by which we know them when they come back."""
