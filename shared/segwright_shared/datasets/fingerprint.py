"""A case's fingerprint: the measurements that a dataset's plan is derived from."""

import hashlib
import itertools
from dataclasses import dataclass

import numpy as np

from segwright_shared.channels import Channel, Intensities
from segwright_shared.datasets.registry import Case
from segwright_shared.geometry.orientation import Orientation, has_thick_slices
from segwright_shared.geometry.volume import Volume
from segwright_shared.labels import Label
from segwright_shared.models.preprocessing import measure_intensities

SAMPLES_PER_CASE = 10_000
TWIN_TOLERANCE = 0.2
"""Two labels are twins when their principal lengths typically differ by less than this."""


@dataclass(frozen=True)
class CaseFingerprint:
    """`intensities` is (channels, samples) inside the labels; the dicts are by label value."""

    id: str
    patient: str
    digest: str
    mask_digest: str
    grid: Volume
    extent: np.ndarray
    labelled_ml: float
    intensities: np.ndarray
    centres_mm: dict[int, np.ndarray]
    lengths_mm: dict[int, np.ndarray]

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
        )


def fingerprint(case_id: str, patient: str, images: np.ndarray, mask: Volume) -> CaseFingerprint:
    where = np.argwhere(mask.data)
    sample = where[:: len(where) // SAMPLES_PER_CASE + 1]
    values = mask.data[*sample.T]
    positions_mm = sample * mask.spacing_mm
    points_mm = {
        int(value): positions_mm[values == value]
        for value, count in zip(*np.unique(values, return_counts=True), strict=True)
        if count > 3
    }
    return CaseFingerprint(
        id=case_id,
        patient=patient,
        digest=_digest(images),
        mask_digest=_digest(mask.data),
        grid=Volume(np.broadcast_to(0, mask.shape), mask.affine),
        extent=np.ptp(where, axis=0) + 1 if len(where) else np.zeros(3),
        labelled_ml=len(where) * mask.voxel_ml,
        intensities=images[:, *sample.T].astype(np.float32),
        centres_mm={value: points.mean(axis=0) for value, points in points_mm.items()},
        lengths_mm={
            value: np.sqrt(np.linalg.eigvalsh(np.cov(points.T)) + 1)
            for value, points in points_mm.items()
        },
    )


def mostly_thick_slices(fingerprints: list[CaseFingerprint]) -> bool:
    return has_thick_slices(np.median([np.sort(s.grid.spacing_mm) for s in fingerprints], axis=0))


def with_intensities(channels: list[Channel], fingerprints: list[CaseFingerprint]) -> list[Channel]:
    """CT values mean the same in every scan, so one window serves the whole dataset."""
    values = np.concatenate([s.intensities for s in fingerprints], axis=1).astype(np.float64)
    return [
        channel.replace(intensities=_window(sample)) if channel.modality == "CT" else channel
        for channel, sample in zip(channels, values, strict=True)
    ]


def _window(values: np.ndarray) -> Intensities:
    """The labelled tissue's range, widened so that its surroundings keep some contrast."""
    scale = measure_intensities(values, clip_percent=0.5)
    margin = max(scale.deviation, 50)
    return scale.replace(low=scale.low - margin, high=scale.high + margin, deviation=margin)


def has_mirror_pair(labels: list[Label], fingerprints: list[CaseFingerprint]) -> bool:
    """Whether two labels have the same shape, so that only their side tells them apart."""
    values = [label.value for label in labels if not label.ignored]
    for a, b in itertools.combinations(values, 2):
        differences = [
            np.abs(np.log(s.lengths_mm[a] / s.lengths_mm[b])).max()
            for s in fingerprints
            if a in s.lengths_mm and b in s.lengths_mm and _apart(s, a, b)
        ]
        if differences and np.median(differences) < TWIN_TOLERANCE:
            return True
    return False


def _apart(fingerprint: CaseFingerprint, a: int, b: int) -> bool:
    """A wall and its cavity have like lengths, but one centre."""
    distance_mm = np.linalg.norm(fingerprint.centres_mm[a] - fingerprint.centres_mm[b])
    return bool(distance_mm > 1.5 * fingerprint.lengths_mm[a].min())


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:12]
