"""The box around the true voxels of an array."""

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[slice, ...]


def bounding_box(mask: np.ndarray, margin: ArrayLike = 0) -> Box | None:
    """The box widened by `margin` voxels, within the array; None if nothing is true."""
    box = [slice(0, size) for size in mask.shape]
    margins = np.broadcast_to(margin, mask.ndim)
    # The axis that is slowest in memory goes first, and each one narrows the next one's search.
    for axis in np.argsort(np.abs(mask.strides))[::-1]:
        others = tuple(other for other in range(mask.ndim) if other != axis)
        found = np.flatnonzero(mask[tuple(box)].any(axis=others))
        if not found.size:
            return None
        start, stop = found[0] - margins[axis], found[-1] + 1 + margins[axis]
        box[axis] = slice(max(int(start), 0), min(int(stop), mask.shape[axis]))
    return tuple(box)
