"""The spacing, the sample and the cascade that let a dense network see enough of the anatomy."""

import math

import numpy as np

from segwright_searcher.planning.planner import median_spacing_mm, resampled_shapes
from segwright_shared.datasets.dataset import Dataset

SAMPLE_SIDES = {2: (64, 192), 3: (48, 96)}
"""The least and the most, by the network's dimensions."""
ROOM_AROUND_LABELS = 1.15
CONTEXT_MM = 192
"""Enough of a body to tell one organ from another, and left from right."""
VOXELS_ACROSS = 2
"""However coarse the spacing, the thinnest label keeps so many voxels across its thickness."""
LEAST_COARSENING = 1.2
CASCADE_VOXELS, CASCADE_SHARE, COARSEST_FACTOR = 4e6, 0.5, 3


def network_spacing_mm(dataset: Dataset, dimensions: int) -> np.ndarray:
    """The scans' own, or a coarser one at which the largest sample holds the labels' context."""
    spacing_mm = median_spacing_mm(dataset)
    context_mm = min(_extent_mm(dataset)[-dimensions:].max(), CONTEXT_MM)
    finest_mm = min(context_mm / SAMPLE_SIDES[dimensions][1], _thinnest_mm(dataset) / VOXELS_ACROSS)
    if finest_mm > LEAST_COARSENING * spacing_mm[-dimensions:].min():
        spacing_mm[-dimensions:] = np.maximum(spacing_mm[-dimensions:], round(finest_mm, 2))
    return spacing_mm


def sample_size(dataset: Dataset, spacing_mm: np.ndarray, dimensions: int) -> np.ndarray:
    """Room for nearly every case's labels, but no more than the usual image.

    In 3D, what lies beyond the labels' context is given up for more steps.
    """
    wanted_mm = np.minimum(_extent_mm(dataset), CONTEXT_MM if dimensions == 3 else math.inf)
    wanted = np.clip(wanted_mm / spacing_mm, *SAMPLE_SIDES[dimensions])
    size = np.minimum(wanted, np.median(resampled_shapes(dataset, spacing_mm), axis=0))
    size[:-dimensions] = 1
    return size


def coarse_factor(dataset: Dataset, spacing_mm: np.ndarray) -> int:
    """Above 1 for large scans whose labels fill a small part, and would show in a coarse look.

    A label in many parts could lose a small one, unnoticed, outside the box of the others.
    """
    voxels = np.median(resampled_shapes(dataset, spacing_mm).prod(axis=1))
    is_small_part = (_extent_mm(dataset) / spacing_mm).prod() < CASCADE_SHARE * voxels
    counts = (x.count for case in dataset.cases for value, x in case.parts.items() if value)
    if voxels < CASCADE_VOXELS or not is_small_part or max(counts, default=1) > 2:
        return 1
    return int(np.clip(round(_thinnest_mm(dataset) / spacing_mm.max()), 1, COARSEST_FACTOR))


def _extent_mm(dataset: Dataset) -> np.ndarray:
    extents_mm = [case.extent_mm for case in dataset.cases]
    return ROOM_AROUND_LABELS * np.percentile(extents_mm, 90, axis=0)


def _thinnest_mm(dataset: Dataset) -> float:
    """0 with lesions, since a patient's next may be smaller than any so far."""
    labels = [label for label in dataset.labels if not label.ignored]
    if any(label.kind == "lesions" for label in labels):
        return 0
    by_label = (
        [case.thickness_mm.get(label.value, 0) for case in dataset.cases_with(label)]
        for label in labels
    )
    return min((float(np.percentile(each, 10)) for each in by_label if each), default=0)
