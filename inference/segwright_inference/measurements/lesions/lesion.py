"""One lesion, as voxels and as a row of the table."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from segwright_shared.geometry.bounds import bounding_box
from segwright_shared.geometry.volume import Volume
from segwright_shared.records import FrozenRecord
from segwright_shared.vocabulary.lesions import numbered_lesions

Change = Literal["new", "enlarged", "resolved", "stable", "not compared"]

COUNTED_MM = 3
"""The McDonald criteria count a lesion from this diameter on."""
DIRECTIONS = np.random.default_rng(0).normal(size=(3, 256))


class Lesion(FrozenRecord):
    """`position_mm` is its centre, in RAS. `voxel` is the (i, j, k) of its voxel nearest to that.

    `slice` counts from 1, as pictures do. `change` is since the prior scan, where one was given.
    """

    number: int
    volume_ml: float
    diameter_mm: float
    position_mm: tuple[float, float, float]
    voxel: tuple[int, int, int]
    slice: int
    change: Change | None = None

    @property
    def place(self) -> str:
        ways = zip(self.position_mm, ("LR", "PA", "IS"), strict=True)
        position = ", ".join(f"{way[mm >= 0]} {abs(mm):.0f}" for mm, way in ways)
        return f"slice {self.slice}, at {position} mm"


class Voxels(NamedTuple):
    """(n, 3) `indices` on a `grid`."""

    indices: np.ndarray
    grid: Volume

    @property
    def points_mm(self) -> np.ndarray:
        return self.indices @ self.grid.affine[:3, :3].T + self.grid.affine[:3, 3]

    @property
    def volume_ml(self) -> float:
        return len(self.indices) * self.grid.voxel_ml

    @property
    def diameter_mm(self) -> float:
        """The longest distance between two voxels' centres, and one pixel for their own width."""
        points = self.points_mm
        if len(points) > DIRECTIONS.shape[1]:  # Only the outermost can be the ends.
            points = points[np.unique([np.argmax(points @ way) for way in DIRECTIONS.T])]
        longest = np.linalg.norm(points[:, None] - points, axis=2).max()
        return round(float(longest + self.grid.spacing_mm.min()), 1)

    def row(self, number: int, shown_on: Volume, change: Change | None) -> Lesion:
        points = self.points_mm
        centre = points.mean(axis=0)
        nearest = points[np.linalg.norm(points - centre, axis=1).round(3).argmin()]
        voxel = np.linalg.solve(shown_on.affine, [*nearest, 1])[:3].round().astype(int)
        return Lesion(
            number=number,
            volume_ml=round(self.volume_ml, 6),
            diameter_mm=self.diameter_mm,
            position_mm=centre.round(1).tolist(),
            voxel=voxel.tolist(),
            slice=voxel[shown_on.slice_axis] + 1,
            change=change,
        )


def lesions_of(mask: Volume, values: Collection[int]) -> list[Voxels]:
    """The largest first. Equal ones go by their place in the patient, not in the file."""
    from scipy import ndimage

    inside = np.isin(mask.data, list(values))
    if not (box := bounding_box(inside)):
        return []
    corner = [span.start for span in box]
    by_number = ndimage.value_indices(numbered_lesions(inside[box])[0], ignore_value=0)
    found = [Voxels(np.transpose(places) + corner, mask) for places in by_number.values()]
    return sorted(found, key=lambda x: (-len(x.indices), *x.points_mm.mean(axis=0).round(2)))
