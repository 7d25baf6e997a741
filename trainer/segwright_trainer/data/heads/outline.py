"""A rough outline of the brain in a FLAIR. It guides augmentation, and no result rests on it."""

import numpy as np
from scipy import ndimage

from segwright_shared.geometry.resampling import resample, whole

FARTHEST_MM = 30
"""Added to a depth, so that the zeros around an image lie far outside."""
WORKING_MM = 2
BRAIN = (0.65, 1.5)
NECK_MM, CLOSING_MM = 5, 9
"""Scalp is parted from the brain where they join by less than the first. Sulci are closed."""


def brain_depth(flair: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Millimetres below the brain's surface, plus `FARTHEST_MM`. Ventricles count as inside."""
    shape = np.ceil(flair.shape * np.minimum(spacing_mm / WORKING_MM, 1)).astype(int).tolist()
    small = resample(flair, whole(flair.shape), flair.shape, whole(shape), shape)
    spacing_mm = spacing_mm * flair.shape / shape

    def within(mask: np.ndarray) -> np.ndarray:
        return ndimage.distance_transform_edt(mask, spacing_mm)

    parts, count = ndimage.label(within((small > BRAIN[0]) & (small < BRAIN[1])) > NECK_MM)
    if not count:
        return np.zeros_like(flair)
    core = parts == np.bincount(parts[parts > 0]).argmax()
    grown = ndimage.binary_fill_holes(within(~core) < NECK_MM + CLOSING_MM, axes=(1, 2))
    depth = within(grown) - within(~grown) + FARTHEST_MM - CLOSING_MM
    return resample(depth.clip(0), whole(shape), shape, whole(flair.shape), flair.shape)
