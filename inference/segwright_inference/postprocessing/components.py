"""Dropping the parts of a mask that are not joined to its main part."""

from collections.abc import Callable, Collection
from functools import lru_cache, partial
from typing import Literal

import numpy as np

from segwright_shared.geometry.bounds import bounding_box

SLAB_VOXELS = 2**23
"""A larger mask is labelled in slabs, since the parts' numbers take four times its memory."""
CORNERS = np.ones((3, 3, 3))


def filter_components(
    mask: np.ndarray,
    mode: Literal["all", "largest", "largest_per_label"],
    confidence: np.ndarray | None = None,
    unfiltered: Collection[int] = (),
) -> None:
    """In place, keep everything, the largest part of the foreground, or that of each label.

    Voxels that share only a corner are joined, since a structure shifts between thick slices.
    Each counts by its `confidence`, so that a wide, doubtful patch does not displace the organ.
    """
    if mode == "all":
        return
    from scipy import ndimage

    weights = np.broadcast_to(1, mask.shape) if confidence is None else confidence
    if mode == "largest":
        if box := bounding_box(mask):
            _drop_minor_parts(mask[box], partial(np.not_equal, 0), weights[box])
        return
    for value, box in enumerate(ndimage.find_objects(mask), 1):
        if box and value not in unfiltered:
            _drop_minor_parts(mask[box], partial(np.equal, value), weights[box])


def _drop_minor_parts(
    mask: np.ndarray, select: Callable[[np.ndarray], np.ndarray], weights: np.ndarray
) -> None:
    """Each slab also holds the next one's first plane, and their parts are joined there."""
    from scipy import ndimage

    step = max(SLAB_VOXELS // mask[0].size, 1)
    starts = range(0, len(mask), step)

    @lru_cache(maxsize=1)
    def parts_from(start: int) -> tuple[np.ndarray, int]:
        return ndimage.label(select(mask[start : start + step + 1]), CORNERS)

    totals, offsets, joins, shared = [], [0], [], np.empty(0, int)
    for start in starts:
        parts, count = parts_from(start)
        if count == 1 and len(starts) == 1:
            return
        inside = parts[:step] > 0
        own_weights = weights[start : start + step][inside]
        totals.append(np.bincount(parts[:step][inside] - 1, own_weights, count))
        if start:
            joins.append(np.stack([shared, parts[0][inside[0]] - 1 + offsets[-1]]))
        shared = parts[-1][parts[-1] > 0] - 1 + offsets[-1]
        offsets.append(offsets[-1] + count)
    groups = _joined(offsets[-1], joins)
    is_minor = groups != np.bincount(groups, np.concatenate(totals)).argmax()
    for start, first, stop in zip(starts, offsets, offsets[1:], strict=False):
        if is_minor[first:stop].any():
            dropped = np.append(False, is_minor[first:stop])[parts_from(start)[0][:step]]
            mask[start : start + step][dropped] = 0


def _joined(count: int, joins: list[np.ndarray]) -> np.ndarray:
    """The group of each of `count` parts, given (2, n) pairs that touch."""
    if not joins:
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    pairs = np.concatenate(joins, axis=1)
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]
