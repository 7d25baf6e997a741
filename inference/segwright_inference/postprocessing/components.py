"""Dropping the parts of a mask that are not joined to its main part."""

from typing import Literal

import numpy as np

from segwright_shared.geometry.bounds import bounding_box


def filter_components(
    mask: np.ndarray,
    mode: Literal["all", "largest", "largest_per_label"],
    confidence: np.ndarray | None = None,
    unfiltered: tuple[int, ...] = (),
) -> np.ndarray:
    """Keep everything, the largest part of the foreground, or the largest part of each label.

    Voxels that share only a corner are joined, since a structure shifts between thick slices.
    Each counts by its `confidence`, so that a wide, doubtful patch does not displace the organ.
    """
    box = None if mode == "all" else bounding_box(mask)
    if box is None:
        return mask
    filtered = mask.copy(order="K")
    inside = filtered[box]
    weights = np.ones(inside.shape) if confidence is None else confidence[box]
    if mode == "largest":
        inside[_minor_parts(inside > 0, weights)] = 0
    else:
        for label in np.setdiff1d(inside[inside > 0], unfiltered):
            inside[_minor_parts(inside == label, weights)] = 0
    return filtered


def _minor_parts(mask: np.ndarray, weights: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    parts, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return mask & (parts != np.bincount(parts[mask], weights[mask]).argmax())
