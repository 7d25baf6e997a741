"""The five metrics of the WMH Segmentation Challenge (Kuijf et al., 2019)."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from segwright_shared.geometry.bounds import bounding_box
from segwright_shared.geometry.volume import Volume
from segwright_shared.metrics.masks import dice, hausdorff_mm
from segwright_shared.vocabulary.lesions import numbered_lesions

LESION, OTHER_PATHOLOGY = 1, 2


class LesionScores(NamedTuple):
    """`hd95_mm` is None if both masks are empty, and `avd_percent` if the reference is."""

    dice: float
    hd95_mm: float | None
    avd_percent: float | None
    lesion_recall: float
    lesion_f1: float


def lesion_masks(prediction: Volume, reference: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Both lie on one grid. Whatever is predicted inside other pathology is erased."""
    return (prediction.data > 0) & (reference.data != OTHER_PATHOLOGY), reference.data == LESION


def lesion_scores(prediction: Volume, reference: Volume) -> LesionScores:
    found, true = lesion_masks(prediction, reference)
    if box := bounding_box(true | found, margin=1):
        true, found = true[box], found[box]
    in_plane = np.expand_dims(np.ones((3, 3), bool), reference.slice_axis)

    def outline(mask: np.ndarray) -> np.ndarray:
        return mask ^ ndimage.binary_erosion(mask, in_plane, border_value=1)

    true_voxels, found_voxels = int(true.sum()), int(found.sum())
    recall, precision = _share_touched(true, by=found), _share_touched(found, by=true)
    distance_mm = hausdorff_mm(found, true, reference.spacing_mm, 95, outline)
    if distance_mm is None and (found != true).any():
        distance_mm = reference.diagonal_mm
    return LesionScores(
        dice=dice(found, true),
        hd95_mm=distance_mm,
        avd_percent=100 * abs(found_voxels - true_voxels) / true_voxels if true_voxels else None,
        lesion_recall=recall,
        lesion_f1=2 * recall * precision / (recall + precision) if recall + precision else 0.0,
    )


def _share_touched(mask: np.ndarray, by: np.ndarray) -> float:
    """Of the mask's lesions; 1 if it has none."""
    lesions, count = numbered_lesions(mask)
    return len(np.unique(lesions[mask & by])) / count if count else 1.0
