"""A case's fingerprint: the measurements that a dataset's record and plan are derived from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segwright_shared.channels import Channel
from segwright_shared.datasets.dataset import Case, Parts
from segwright_shared.geometry.bounds import Box, bounding_box
from segwright_shared.geometry.orientation import Orientation
from segwright_shared.geometry.volume import Volume
from segwright_shared.metrics.appearance import Appearance, Features, label_voxels

SAMPLES_PER_CASE = 10_000
SPECK_VOXELS, SPECK_ML = 2, 0.01
"""A part no larger than either is a slip of the pen."""


@dataclass(frozen=True)
class CaseFingerprint:
    """`intensities` is (channels, samples) inside the labels. The dicts are by label value.

    `offsets_mm` are (n, 3) places in each label, along the file's axes, from the body's centre.
    `centres_mm` are in patient coordinates.
    """

    id: str
    digest: str
    mask_digest: str
    grid: Volume
    extent: np.ndarray
    labelled_ml: float
    intensities: np.ndarray
    offsets_mm: dict[int, np.ndarray]
    centres_mm: dict[int, np.ndarray]
    parts: dict[int, Parts]
    thickness_mm: dict[int, float]
    image_features: Features
    mask_features: Features

    def case(self, thick_slices: bool, patient: str) -> Case:
        axes = list(Orientation.of(self.grid.affine, thick_slices).axes)
        return Case(
            id=self.id,
            patient=patient,
            digest=self.digest,
            shape=np.take(self.grid.shape, axes).tolist(),
            spacing_mm=self.grid.spacing_mm[axes].tolist(),
            extent_mm=(self.extent * self.grid.spacing_mm)[axes].tolist(),
            labelled_ml=self.labelled_ml,
            parts=self.parts,
            thickness_mm=self.thickness_mm,
            image_features=self.image_features,
            mask_features=self.mask_features,
        )


def fingerprint(
    case_id: str, images: np.ndarray, mask: Volume, channels: Sequence[Channel]
) -> CaseFingerprint:
    """`images` is (channels, i, j, k), on the mask's grid."""
    appearance = Appearance([Volume(image, mask.affine) for image in images], channels)
    centre, labels = appearance.body_centre(), label_voxels(mask.data)
    speck = max(SPECK_VOXELS, SPECK_ML / mask.voxel_ml)
    parts = {value: _parts(mask.data[label.box] == value, speck) for value, label in labels.items()}
    if box := bounding_box(mask.data):
        parts[0] = _parts(mask.data[box] > 0, speck)
    labelled = np.flatnonzero(mask.data)
    sample = np.unravel_index(labelled[:: len(labelled) // SAMPLES_PER_CASE + 1], mask.shape)
    return CaseFingerprint(
        id=case_id,
        digest=digest(images),
        mask_digest=digest(mask.data),
        grid=Volume(np.broadcast_to(0, mask.shape), mask.affine),
        extent=np.array([span.stop - span.start for span in box]) if box else np.zeros(3),
        labelled_ml=len(labelled) * mask.voxel_ml,
        intensities=np.array([image[sample] for image in images], np.float32),
        offsets_mm={value: (x.sample - centre) * mask.spacing_mm for value, x in labels.items()},
        centres_mm={v: mask.affine[:3] @ (*x.sample.mean(axis=0), 1) for v, x in labels.items()},
        parts=parts,
        thickness_mm={
            value: _thickness_mm(mask.data[label.box] == value, mask.spacing_mm)
            for value, label in labels.items()
        },
        image_features=appearance.of_image(),
        mask_features=appearance.of_mask(labels),
    )


def _parts(mask: np.ndarray, speck_voxels: float) -> Parts:
    """Outlines that shift between slices leave fragments, which lie beside the largest part."""
    from scipy import ndimage

    numbers, count = ndimage.label(mask, np.ones((3, 3, 3)))
    if count == 1:
        return Parts(count=1, minor_share=0)
    sizes, boxes = np.bincount(numbers[mask])[1:], ndimage.find_objects(numbers)
    largest = boxes[sizes.argmax()]
    away = sum(
        size > speck_voxels and _lie_apart(box, largest)
        for size, box in zip(sizes, boxes, strict=True)
    )
    return Parts(count=1 + int(away), minor_share=round(1 - sizes.max() / sizes.sum(), 4))


def _thickness_mm(mask: np.ndarray, spacing_mm: np.ndarray) -> float:
    padded = np.pad(mask, 1)
    faces = [np.count_nonzero(np.diff(padded, axis=axis)) for axis in range(3)]
    return round(float(2 * np.count_nonzero(mask) / (faces / spacing_mm).sum()), 3)


def _lie_apart(a: Box, b: Box) -> bool:
    return any(max(x.start, y.start) - min(x.stop, y.stop) > 1 for x, y in zip(a, b, strict=True))


def digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()[:12]
