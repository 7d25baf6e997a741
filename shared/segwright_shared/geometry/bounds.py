"""The boxes around a mask's voxels."""

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[slice, ...]
SEARCHED_VOXELS = 10**7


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


def label_boxes(mask: np.ndarray) -> dict[int, Box]:
    """A box that holds each label that a mask has. Where they are few and small, they share one."""
    if (outer := bounding_box(mask)) is None:
        return {}
    inside = mask[outer]
    highest = int(inside.max())
    if inside.size * highest < SEARCHED_VOXELS:  # That takes less time than importing scipy.
        return {value: outer for value in range(1, highest + 1) if (inside == value).any()}
    if highest >= 2**16:  # scipy would list a box for every value up to that.
        return dict.fromkeys(np.unique(inside[inside > 0]).tolist(), outer)
    from scipy import ndimage

    return {
        value: tuple(
            slice(o.start + i.start, o.start + i.stop) for o, i in zip(outer, box, strict=True)
        )
        for value, box in enumerate(ndimage.find_objects(inside), 1)
        if box
    }
