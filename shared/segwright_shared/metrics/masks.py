"""Overlap and distance between two masks on one grid."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from segwright_shared.errors import InputError
from segwright_shared.geometry.bounds import Box, bounding_box, label_boxes
from segwright_shared.geometry.volume import Volume
from segwright_shared.labels import HIGHEST_VALUE, MOST_LABELS

TOLERANCE_MM = 2.0


class LabelScore(NamedTuple):
    """`surface_dice` is the share of both surfaces that lies within a tolerance of the other."""

    dice: float
    hd95_mm: float
    surface_dice: float


def label_scores(
    prediction: Volume, reference: Volume, tolerance_mm: float = TOLERANCE_MM
) -> dict[int, LabelScore]:
    """For each label that is in either of two masks on one grid.

    A label that is in only one has Dice 0 and the image's diagonal as its HD95, so that missing a
    structure never improves a mean.
    """
    scores = {}
    for label, box in _common_boxes(prediction.data, reference.data).items():
        found, true = prediction.data[box] == label, reference.data[box] == label
        if directed := _directed_mm(found, true, reference.spacing_mm, surface):
            is_near = np.concatenate(directed) <= tolerance_mm + 1e-5  # Spacings are float32.
            near = float(is_near.mean())
            scores[label] = LabelScore(dice(found, true), _larger(directed, 95), near)
        else:
            scores[label] = LabelScore(0.0, reference.diagonal_mm, 0.0)
    return scores


def structure_scores(
    prediction: Volume,
    reference: Volume,
    structures: Mapping[str, Sequence[int]],
    tolerance_mm: float = TOLERANCE_MM,
) -> dict[str, LabelScore]:
    """As `label_scores`, by name, where a structure is one label or a region of several."""
    by_value, scores = label_scores(prediction, reference, tolerance_mm), {}
    for name, values in structures.items():
        present = [value for value in values if value in by_value]
        if len(present) > 1:
            masks = (among(x.data, present).view(np.uint8) for x in (prediction, reference))
            found, true = (replace(reference, data=x) for x in masks)
            scores[name] = label_scores(found, true, tolerance_mm)[1]
        elif present:
            scores[name] = by_value[present[0]]
    return scores


def structure_dice(
    prediction: np.ndarray, reference: np.ndarray, structures: Mapping[str, Sequence[int]]
) -> dict[str, float]:
    """The Dice alone of `structure_scores`, which is far quicker."""
    by_value = label_dice(prediction, reference)
    return {
        name: dice(among(prediction, present), among(reference, present))
        if len(present) > 1
        else by_value[present[0]]
        for name, values in structures.items()
        if (present := [value for value in values if value in by_value])
    }


def _common_boxes(a: np.ndarray, b: np.ndarray) -> dict[int, Box]:
    """For each label in either mask, a box that holds it in both."""
    in_a, in_b = label_boxes(a), label_boxes(b)
    return {
        label: tuple(
            slice(min(x.start, y.start), max(x.stop, y.stop))
            for x, y in zip((in_a | in_b)[label], (in_b | in_a)[label], strict=True)
        )
        for label in sorted(in_a.keys() | in_b.keys())
    }


def label_dice(prediction: np.ndarray, reference: np.ndarray) -> dict[int, float]:
    """For each label that is in either mask, in one pass however many there are."""
    found, true = voxel_counts(prediction), voxel_counts(reference)
    both = voxel_counts(prediction * (prediction == reference))
    return {
        label: 2 * both.get(label, 0) / (found.get(label, 0) + true.get(label, 0))
        for label in sorted(found.keys() | true.keys())
    }


def voxel_counts(mask: np.ndarray) -> dict[int, int]:
    flat = mask.ravel(order="K")
    values, counts = np.unique(flat[flat != 0], return_counts=True)
    return dict(zip(values.astype(int).tolist(), counts.tolist(), strict=True))


def label_values(mask: np.ndarray) -> np.ndarray:
    flat = mask.ravel(order="K")
    return np.unique(flat[flat != 0])


def whole_labels(mask: Volume, name: str) -> Volume:
    """A user's mask as unsigned integers. `name` is for the refusal of what is no mask."""
    values = label_values(mask.data)
    if len(values) > MOST_LABELS or not np.allclose(values, np.abs(values.round()), 0, 0.01):
        raise InputError(
            f"{name} is not a mask: it should hold at most {MOST_LABELS} labels, "
            "all whole numbers and none negative."
        )
    data = mask.data.round() if values.dtype.kind == "f" else mask.data
    narrowest = np.min_scalar_type(round(float(values.max(initial=0))))
    return replace(mask, data=data.astype(narrowest, copy=False))


def relabelled(mask: np.ndarray, values: Mapping[int, int]) -> np.ndarray:
    """With each label's new value. One that has none keeps its own."""
    if not (changed := {old: new for old, new in values.items() if old != new}):
        return mask
    if (highest := int(mask.max())) > HIGHEST_VALUE:  # Too high for a table of every value.
        found, places = np.unique(mask, return_inverse=True)
    else:
        found, places = np.arange(highest + 1), mask
    table = np.array([changed.get(value, value) for value in found.tolist()])
    return table.astype(np.min_scalar_type(table.max()))[places]


def among(mask: np.ndarray, values: Collection[int]) -> np.ndarray:
    """The voxels of a label or region. For a few values, this is far quicker than `isin`."""
    return reduce(np.logical_or, (mask == value for value in values))


def dice(a: np.ndarray, b: np.ndarray) -> float:
    """Two empty masks agree perfectly."""
    total = np.count_nonzero(a) + np.count_nonzero(b)
    return float(2 * np.count_nonzero(a & b) / total) if total else 1.0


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
    directed = _directed_mm(a, b, spacing_mm, boundary)
    return _larger(directed, percentile) if directed else None


def _larger(directed: Sequence[np.ndarray], percentile: float) -> float:
    return max(float(np.percentile(distances, percentile)) for distances in directed)


def _directed_mm(
    a: np.ndarray,
    b: np.ndarray,
    spacing_mm: ArrayLike,
    boundary: Callable[[np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray] | None:
    box = bounding_box(a | b, margin=1)
    if box is None:
        return None
    a, b = boundary(a[box]), boundary(b[box])
    if not (a.any() and b.any()):
        return None
    return _distances_mm(a, b, spacing_mm), _distances_mm(b, a, spacing_mm)


def _distances_mm(source: np.ndarray, target: np.ndarray, spacing_mm: ArrayLike) -> np.ndarray:
    """From each voxel of `source` to the nearest of `target`, in no order."""
    from scipy.spatial import KDTree

    tree = KDTree(_points_mm(target, spacing_mm), balanced_tree=False, compact_nodes=False)
    apart, _ = tree.query(_points_mm(source & ~target, spacing_mm))
    return np.concatenate([apart, np.zeros(np.count_nonzero(source & target))])


def _points_mm(mask: np.ndarray, spacing_mm: ArrayLike) -> np.ndarray:
    indices = np.unravel_index(np.flatnonzero(mask), mask.shape)
    return np.stack(indices, axis=1) * np.asarray(spacing_mm, float)
