"""DICOM reading: files become frames, frames become stacks, and a chosen stack a volume."""

import logging
import warnings

# pydicom quotes the values that it finds invalid, and they include names and dates.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").propagate = False

MANUFACTURER = "Segwright"
"""How the objects that we write are known again."""
