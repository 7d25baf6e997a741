"""What a mask measures, and what a reader should be warned of."""

import numpy as np

from segwright_inference.cardiac import Heart, assess
from segwright_inference.result import Lesions, Result, Segmentation
from segwright_shared.bounds import bounding_box
from segwright_shared.volume import Notice, Volume

AIR_HU = -900


def describe(segmentation: Segmentation) -> Result:
    segmentation = segmentation.on_input_grid()
    card, study, mask = segmentation.card, segmentation.study, segmentation.mask
    labels = card.method.scored_labels
    curves_ml = {label.name: _curve_ml(mask, label.value) for label in labels}
    doubts = _looks_like_ct(segmentation)
    warnings = [*study.warnings, *segmentation.warnings, *doubts]
    if not any(curve.any() for curve in curves_ml.values()):
        message = "The mask is empty: the model found nothing. Check that the scan is of its kind."
        warnings.append(Notice(code="empty_mask", message=message))
    cardiac = None
    if heart := Heart.among(labels):
        cardiac, faults = assess(heart, mask, curves_ml, is_doubted=bool(doubts))
        warnings += faults
    return Result(
        model=card.reference,
        volumes_ml={
            name: (curve if mask.is_cine else curve[0]).round(6).tolist()
            for name, curve in curves_ml.items()
        },
        cardiac=cardiac,
        lesions=_lesions(mask) if card.method.counts_lesions and not mask.is_cine else None,
        warnings=warnings,
        series=study.series,
        seconds={stage: round(seconds, 4) for stage, seconds in segmentation.seconds.items()},
        intended_use=card.intended_use,
    )


def _curve_ml(mask: Volume, value: int) -> np.ndarray:
    return np.array([np.count_nonzero(phase == value) for phase in mask.phases]) * mask.voxel_ml


def _lesions(mask: Volume) -> Lesions:
    """Voxels that touch, if only at a corner, are one lesion."""
    from scipy import ndimage

    box = bounding_box(mask.data)
    count = ndimage.label(mask.data[box], np.ones((3, 3, 3)))[1] if box else 0
    return Lesions(count=count, volume_ml=round(np.count_nonzero(mask.data) * mask.voxel_ml, 6))


def _looks_like_ct(segmentation: Segmentation) -> list[Notice]:
    """A NIfTI file does not name its modality, but only CT has much of its image near -1000."""
    image = segmentation.study.channels[0]
    if image.source or segmentation.card.method.preprocessing.channels[0].modality != "MR":
        return []
    sample = image.phases[0][::4, ::4]
    if np.mean(sample < AIR_HU) < 0.02:
        return []
    message = "The image has the values of CT, and the model was trained on MRI."
    return [Notice(code="looks_like_ct", message=message)]
