"""Resampling between two grids that cover the same field of view."""

import math
from collections.abc import Sequence

import numpy as np

from segwright_shared.geometry.bounds import Box


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def reach(shape: Sequence[int], new_shape: Sequence[int]) -> np.ndarray:
    """How many voxels past a box `resample` reads, along each axis of the grid of `shape`."""
    return np.ceil(np.divide(shape, new_shape)).astype(int) * np.not_equal(shape, new_shape)


def resample(
    array: np.ndarray, box: Box, shape: Sequence[int], new_box: Box, new_shape: Sequence[int]
) -> np.ndarray:
    """From `box` of a grid of `shape` to `new_box` of a grid of `new_shape`, on the last 3 axes.

    Interpolation is linear, and is widened when shrinking so that fine detail does not alias.
    """
    # Shrinking comes first. The last axis is the slowest, so it goes when the array is smallest.
    growth = np.divide(new_shape, shape).round(1)
    for axis in sorted(range(3), key=lambda a: (growth[a], -a if growth[a] >= 1 else a)):
        start, new = box[axis].start, new_box[axis]
        if shape[axis] == new_shape[axis]:
            kept = slice(new.start - start, new.stop - start)
            array = array.swapaxes(axis - 3, -1)[..., kept].swapaxes(axis - 3, -1)
        else:
            step = shape[axis] / new_shape[axis]
            positions = (np.arange(new.start, new.stop) + 0.5) * step - 0.5 - start
            array = _interpolate(array, axis - 3, positions, radius=max(step, 1))
    return array


def _interpolate(array: np.ndarray, axis: int, positions: np.ndarray, radius: float) -> np.ndarray:
    taps = np.floor(positions - radius).astype(int) + 1 + np.arange(math.ceil(2 * radius))[:, None]
    weights = np.maximum(1 - np.abs(taps - positions) / radius, 0)
    weights = (weights / weights.sum(axis=0)).astype(np.float32)
    weights = weights.reshape(*weights.shape, *[1] * (-1 - axis))
    array = np.ascontiguousarray(array, dtype=np.float32)
    result = array.take(taps[0], axis, mode="clip") * weights[0]
    for tap, weight in zip(taps[1:], weights[1:], strict=True):
        term = array.take(tap, axis, mode="clip")
        result += np.multiply(term, weight, out=term)
    return result
