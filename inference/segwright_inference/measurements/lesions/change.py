"""Which lesions have changed between two scans that lie in the same patient coordinates.

A faint lesion may be in one mask and not in the other, though both scans show it. So a lesion has
changed only where the other scan's image lacks it too.
"""

import itertools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from segwright_inference.measurements.lesions.lesion import COUNTED_MM, Change, Voxels
from segwright_shared.geometry.volume import Volume
from segwright_shared.models.preprocessing import measure_tissue, sample_of
from segwright_shared.vocabulary.lesions import numbered_lesions

NEAR_MM = 1.5
"""Outlines of the same lesion may differ by this much, or by half a slice."""
AROUND_MM = (2, 5)
FAINT = 0.25
"""A scan lacks a lesion if it shows less than this share of its contrast."""
LEAST_THICKNESS = 0.5
"""A lesion that is thinner than this share of a scan's slices could hide in them."""
GROWTH, GROWTH_ML = 0.5, (0.03, 0.3)
"""A lesion is enlarged by a part of this share of its volume, within these bounds."""


class Scan(NamedTuple):
    """`brightness` is that of its main tissue."""

    image: Volume
    lesions: Volume
    brightness: float

    @classmethod
    def of(cls, image: Volume, mask: Volume, values: Collection[int]) -> Scan:
        lesions = Volume(np.isin(mask.data, list(values)).view(np.uint8), mask.affine)
        upright = np.moveaxis(image.data, image.slice_axis, 0)
        return cls(image, lesions, measure_tissue(sample_of(upright)).deviation)

    @property
    def slice_mm(self) -> np.ndarray:
        """From one slice to the next, across the thickest."""
        return self.image.affine[:3, self.image.spacing_mm.argmax()]

    def covers(self, points_mm: np.ndarray) -> np.ndarray:
        places = _indices(self.image, points_mm).T
        return ((places > -0.5) & (places < np.array(self.image.shape) - 0.5)).all(axis=1)

    def has_lesion_near(self, points_mm: np.ndarray) -> np.ndarray:
        reach = np.maximum(NEAR_MM / self.image.spacing_mm, 0.5)
        places, steps = _indices(self.lesions, points_mm), itertools.product((-1, 0, 1), repeat=3)
        shifted = (places + (reach * step)[:, None] for step in steps)
        return np.any([_read(self.lesions, each, order=0) for each in shifted], axis=0)

    def contrast(self, inside_mm: np.ndarray, around_mm: np.ndarray) -> float:
        """Of the most distinct part, which thick slices and interpolation dilute least."""
        inside, around = (
            _read(self.image, _indices(self.image, x)) for x in (inside_mm, around_mm)
        )
        differences = (inside - np.median(around)) / self.brightness
        return float(np.percentile(differences, 80 if differences.mean() > 0 else 20))


def change_of(lesion: Voxels, own: Scan, other: Scan) -> Change:
    """Of a lesion of one scan, as if the `other` were the earlier."""
    is_covered = other.covers(lesion.points_mm)
    if is_covered.mean() < 0.5:
        return "not compared"
    is_old = other.has_lesion_near(lesion.points_mm)
    if not is_old.any():
        if lesion.diameter_mm < COUNTED_MM or _could_hide(lesion, own, other):
            return "not compared"
        return "new" if _is_absent(lesion, own, other) else "stable"
    least_ml = np.clip(GROWTH * is_old.mean() * lesion.volume_ml, *GROWTH_ML)
    parts = _parts(lesion._replace(indices=lesion.indices[is_covered & ~is_old]))
    has_grown = any(x.volume_ml >= least_ml and _is_absent(x, own, other) for x in parts)
    return "enlarged" if has_grown else "stable"


def _could_hide(lesion: Voxels, own: Scan, other: Scan) -> bool:
    slice_mm = np.linalg.norm(other.slice_mm)
    across = other.slice_mm / slice_mm
    voxel_mm = np.abs(across @ own.image.affine[:3, :3]).max()
    return bool(np.ptp(lesion.points_mm @ across) + voxel_mm < LEAST_THICKNESS * slice_mm)


def _is_absent(part: Voxels, own: Scan, other: Scan) -> bool:
    """Slices seldom fall alike twice, so the other scan is also read half a slice to each side."""
    inside, around = part.points_mm, _surroundings(part, own).points_mm
    contrast = own.contrast(inside, around)
    shifts = np.outer((-0.5, 0, 0.5), other.slice_mm)
    others = [other.contrast(inside + shift, around + shift) for shift in shifts]
    return max(np.multiply(others, np.sign(contrast))) < FAINT * abs(contrast)


def _surroundings(part: Voxels, own: Scan) -> Voxels:
    """A shell around it, less any lesion, unless that would leave nothing."""
    spacing_mm = part.grid.spacing_mm
    inside, corner = _boxed(part, np.ceil(AROUND_MM[1] / spacing_mm).astype(int))
    distances = ndimage.distance_transform_edt(~inside, spacing_mm)
    shell = np.argwhere((distances > 0) & (distances <= max(AROUND_MM[1], spacing_mm.min())))
    is_clear = (distances[*shell.T] >= AROUND_MM[0]) & ~_read(
        own.lesions, (shell + corner).T, 0
    ).astype(bool)
    return part._replace(indices=(shell[is_clear] if is_clear.any() else shell) + corner)


def _parts(voxels: Voxels) -> list[Voxels]:
    if not len(voxels.indices):
        return []
    inside, corner = _boxed(voxels, np.zeros(3, int))
    by_number = ndimage.value_indices(numbered_lesions(inside)[0], ignore_value=0)
    return [voxels._replace(indices=np.transpose(x) + corner) for x in by_number.values()]


def _boxed(voxels: Voxels, margin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    corner = voxels.indices.min(axis=0) - margin
    inside = np.zeros(voxels.indices.max(axis=0) + margin + 1 - corner, bool)
    inside[*(voxels.indices - corner).T] = True
    return inside, corner


def _indices(volume: Volume, points_mm: np.ndarray) -> np.ndarray:
    """(3, n)."""
    return np.linalg.solve(volume.affine[:3, :3], (points_mm - volume.affine[:3, 3]).T)


def _read(volume: Volume, indices: np.ndarray, order: int = 1) -> np.ndarray:
    return ndimage.map_coordinates(volume.data, indices, np.float32, order, mode="nearest")
