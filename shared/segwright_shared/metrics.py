"""Overlap and distance between two boolean masks on one grid."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from segwright_shared.bounds import bounding_box


def dice(a: np.ndarray, b: np.ndarray) -> float:
    """Two empty masks agree perfectly."""
    total = np.count_nonzero(a) + np.count_nonzero(b)
    return float(2 * np.count_nonzero(a & b) / total) if total else 1.0


def hd95_mm(a: np.ndarray, b: np.ndarray, spacing_mm: ArrayLike) -> float | None:
    """The larger of the two directed 95th percentiles of distance between the masks' surfaces.

    None where either mask is empty.
    """
    return hausdorff_mm(a, b, spacing_mm, percentile=95)


def surface(mask: np.ndarray) -> np.ndarray:
    """The voxels with a face on the background, or on the edge of the array."""
    inside = mask.copy(order="K")
    for axis in range(mask.ndim):
        eroded, whole = np.moveaxis(inside, axis, 0), np.moveaxis(mask, axis, 0)
        eroded[1:] &= whole[:-1]
        eroded[:-1] &= whole[1:]
        eroded[[0, -1]] = False
    return mask ^ inside


def hausdorff_mm(
    a: np.ndarray,
    b: np.ndarray,
    spacing_mm: ArrayLike,
    percentile: float = 100,
    boundary: Callable[[np.ndarray], np.ndarray] = surface,
) -> float | None:
    """The larger directed percentile of distance between boundaries; None if one is missing."""
    box = bounding_box(a | b, margin=1)
    if box is None:
        return None
    a, b = boundary(a[box]), boundary(b[box])
    if not (a.any() and b.any()):
        return None
    directed = (_distances_mm(a, b, spacing_mm), _distances_mm(b, a, spacing_mm))
    return max(float(np.percentile(distances, percentile)) for distances in directed)


def _distances_mm(source: np.ndarray, target: np.ndarray, spacing_mm: ArrayLike) -> np.ndarray:
    """From each voxel of `source` to the nearest of `target`, in no order."""
    from scipy.spatial import KDTree

    tree = KDTree(_points_mm(target, spacing_mm), balanced_tree=False, compact_nodes=False)
    apart, _ = tree.query(_points_mm(source & ~target, spacing_mm))
    return np.concatenate([apart, np.zeros(np.count_nonzero(source & target))])


def _points_mm(mask: np.ndarray, spacing_mm: ArrayLike) -> np.ndarray:
    indices = np.unravel_index(np.flatnonzero(mask), mask.shape)
    return np.stack(indices, axis=1) * np.asarray(spacing_mm, float)
