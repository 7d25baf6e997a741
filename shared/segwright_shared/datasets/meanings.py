"""What a dataset's labels and channels mean, inferred once from their names and all its cases."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from segwright_shared.channels import Channel, Intensities
from segwright_shared.datasets.fingerprint import CaseFingerprint
from segwright_shared.geometry.orientation import Orientation
from segwright_shared.labels import Kind, Label
from segwright_shared.models.preprocessing import measure_intensities
from segwright_shared.vocabulary import heart
from segwright_shared.vocabulary.contrasts import contrast_named
from segwright_shared.vocabulary.names import is_placeholder, structure_named
from segwright_shared.vocabulary.sides import Side, side_named

CONSISTENT_SHARE = 0.85
"""A label has its place if it lies there in this share of its cases."""
LEAST_LESION_CASES = 5
"""Fewer lesions than this may all lie on one side by chance."""

Fingerprints = Sequence[CaseFingerprint]


def inferred(
    channels: Sequence[Channel],
    labels: Sequence[Label],
    fingerprints: Fingerprints,
    thick_slices: bool,
) -> dict[str, Any]:
    """The fields of a `Dataset` that say what it means."""
    values = np.concatenate([each.intensities for each in fingerprints], axis=1)
    sideless = {x.value for x in labels if "side" in x.model_fields_set and x.side is None}
    labels = [_label(label, fingerprints) for label in labels]
    placed = [label for label in labels if label.value not in sideless]
    return {
        "channels": list(map(_channel, channels, values, strict=True)),
        "labels": labels,
        "mirror_axes": _mirror_axes(placed, fingerprints, thick_slices),
    }


def _label(label: Label, fingerprints: Fingerprints) -> Label:
    """A label that a layout or the user has said more of keeps that."""
    given, structure = label.model_fields_set, structure_named(label.name)
    kind = label.kind if "kind" in given else _kind(label, fingerprints)
    label = label.replace(kind=kind, structure=structure)
    if "side" in given or structure in heart.STRUCTURES:
        return label
    return label.replace(side=side_named(label.name) or _side_lain_on(label, fingerprints))


def _channel(channel: Channel, values: np.ndarray) -> Channel:
    """`values` are a sample from within the labels."""
    if channel.modality == "CT":
        return channel.replace(intensities=_ct_window(values))
    if "contrast" in channel.model_fields_set:
        return channel
    return channel.replace(contrast=contrast_named(channel.name))


def _mirror_axes(
    labels: Sequence[Label], fingerprints: Fingerprints, thick_slices: bool
) -> tuple[bool, bool, bool]:
    """The axes along which each of `labels` may lie anywhere, in the body and beside the others.

    Along any other, a network may know a label by its place, and mirroring would teach it wrong.
    """
    if any(label.side for label in labels):
        return False, False, False
    if heart.is_told_by_shape({label.structure for label in labels}):
        labels = [label for label in labels if label.structure not in heart.STRUCTURES]
    values = [label.value for label in labels if _can_have_a_place(label, fingerprints)]
    cases = [_places(each, thick_slices) for each in fingerprints]
    fixed = np.zeros(3, bool)
    for value in values:
        fixed |= _consistent_sign([case[value] for case in cases if value in case]) != 0
    for a, b in itertools.combinations(values, 2):
        both = (case for case in cases if a in case and b in case)
        gaps = [(x[a][0] - x[b][0], (x[a][1] + x[b][1]) / 2) for x in both]
        fixed |= _consistent_sign(gaps) != 0
    z, y, x = (~fixed).tolist()
    return z, y, x


def _kind(label: Label, fingerprints: Fingerprints) -> Kind:
    """A label with no telling name is lesions if its number of parts often varies."""
    counts = [each.parts[label.value].count for each in fingerprints if label.value in each.parts]
    varies = bool(counts) and np.mean(np.not_equal(counts, np.median(counts))) > 0.15
    is_lesions = label.is_named_as_lesions or (is_placeholder(label.name) and varies)
    return "lesions" if is_lesions else "organ"


def _side_lain_on(label: Label, fingerprints: Fingerprints) -> Side | None:
    if not _can_have_a_place(label, fingerprints):
        return None
    rightward_mm = [
        each.offsets_mm[label.value] @ (each.grid.affine[0, :3] / each.grid.spacing_mm)
        for each in fingerprints
        if label.value in each.offsets_mm
    ]
    sign = _consistent_sign([(places.mean(), places.std()) for places in rightward_mm])
    return "right" if sign > 0 else "left" if sign < 0 else None


def _can_have_a_place(label: Label, fingerprints: Fingerprints) -> bool:
    cases = sum(label.value in each.parts for each in fingerprints)
    return not label.ignored and cases >= (LEAST_LESION_CASES if label.kind == "lesions" else 1)


def _places(case: CaseFingerprint, thick_slices: bool) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Each label's centre and deviation, along the network's z, y and x."""
    orientation = Orientation.of(case.grid.affine, thick_slices)
    signs = [-1 if axis in orientation.reversed_axes else 1 for axis in (-3, -2, -1)]
    moved = {v: offsets[:, orientation.axes] * signs for v, offsets in case.offsets_mm.items()}
    return {value: (offsets.mean(axis=0), offsets.std(axis=0)) for value, offsets in moved.items()}


def _consistent_sign(cases: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """1 or -1 where nearly all offsets have that sign and most exceed their deviation, else 0."""
    if not cases:
        return np.zeros(())
    offsets, deviations = np.moveaxis(np.array(cases), 1, 0)
    sign = np.sign(np.median(offsets, axis=0))
    agree = np.mean(offsets * sign > 0, axis=0) >= CONSISTENT_SHARE
    return sign * (agree & (np.median(offsets * sign - deviations, axis=0) > 0))


def _ct_window(values: np.ndarray) -> Intensities:
    """The labelled tissue's range, widened so that its surroundings keep some contrast.

    CT values mean the same in every scan, so one window serves the whole dataset.
    """
    scale = measure_intensities(values.astype(np.float64), clip_percent=0.5)
    margin = max(scale.deviation, 50)
    return scale.replace(low=scale.low - margin, high=scale.high + margin, deviation=margin)
