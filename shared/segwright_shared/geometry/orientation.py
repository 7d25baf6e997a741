"""From a file's axis order to the network's (z, y, x), and back."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

THICK_RATIO = 1.9
"""Slices are thick when they lie at least this many pixels apart."""


def has_thick_slices(spacing_mm: np.ndarray) -> bool:
    _, middle, coarse = np.sort(spacing_mm)
    return bool(coarse >= THICK_RATIO * middle)


@dataclass(frozen=True)
class Orientation:
    """Which of a file's axes become z, y and x, and which of those are reversed."""

    axes: tuple[int, ...]
    reversed_axes: tuple[int, ...]

    @classmethod
    def of(cls, affine: np.ndarray, thick_slices: bool) -> Self:
        """The same voxels give the same array, in whichever of the 48 orders they were saved.

        Axes point as nearly as they can to the head, the front and the right. With
        `thick_slices`, the coarse axis is z however it lies, since acquired planes are oblique.
        """
        spacing_mm = np.linalg.norm(affine[:3, :3], axis=0)
        directions = np.round((affine[:3, :3] / spacing_mm).T[:, ::-1], 4)
        signs = np.sign(directions[range(3), np.abs(directions).argmax(axis=1)])
        directions *= signs[:, None]
        # Sorted by direction, so that a tie does not fall to the file's order.
        orders = list(itertools.permutations(sorted(range(3), key=lambda a: tuple(directions[a]))))
        if thick_slices and has_thick_slices(spacing_mm):
            orders = [order for order in orders if order[0] == spacing_mm.argmax()]
        axes = max(orders, key=lambda order: np.abs(directions[list(order)]).trace())
        return cls(axes, tuple(place - 3 for place, axis in enumerate(axes) if signs[axis] < 0))

    def to_network(self, array: np.ndarray) -> np.ndarray:
        """A view of (..., i, j, k) as (..., z, y, x)."""
        moved = np.moveaxis(array, [axis - 3 for axis in self.axes], (-3, -2, -1))
        return np.flip(moved, self.reversed_axes)
