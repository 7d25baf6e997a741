"""From a segmentation to its result."""

from typing import Any

import numpy as np

from segwright_inference.measurements.analysis import MeasuredMask
from segwright_inference.measurements.table import ANALYSES
from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import ResultWarning

AIR_HU = -900


def measure(segmentation: Segmentation) -> Result:
    segmentation = segmentation.on_input_grid()
    card, study, mask = segmentation.card, segmentation.study, segmentation.mask
    labels = card.method.scored_labels
    curves_ml = {label.name: _curve_ml(mask, label.value) for label in labels}
    doubts = _looks_like_ct(segmentation)
    warnings = [*study.warnings, *segmentation.warnings, *doubts]
    if not any(curve.any() for curve in curves_ml.values()):
        message = "The mask is empty: the model found nothing. Check that the scan is of its kind."
        warnings.append(ResultWarning(code="empty_mask", message=message))
    analyses: dict[str, Any] = {}
    for name, kind in ANALYSES.items():
        analyses[name], faults = kind.of(MeasuredMask(mask, labels, curves_ml, bool(doubts)))
        warnings += faults
    return Result(
        model=card.reference,
        volumes_ml={
            name: (curve if mask.is_cine else curve[0]).round(6).tolist()
            for name, curve in curves_ml.items()
        },
        warnings=warnings,
        series=study.series,
        seconds={stage: round(seconds, 4) for stage, seconds in segmentation.seconds.items()},
        intended_use=card.intended_use,
        **analyses,
    )


def _curve_ml(mask: Volume, value: int) -> np.ndarray:
    return np.array([np.count_nonzero(phase == value) for phase in mask.phases]) * mask.voxel_ml


def _looks_like_ct(segmentation: Segmentation) -> list[ResultWarning]:
    """A NIfTI file does not name its modality, but only CT has much of its image near -1000."""
    image = segmentation.study.channels[0]
    if image.is_dicom or segmentation.card.method.preprocessing.channels[0].modality != "MR":
        return []
    sample = image.phases[0][::4, ::4]
    if np.mean(sample < AIR_HU) < 0.02:
        return []
    message = "The image has the values of CT, and the model was trained on MRI."
    return [ResultWarning(code="looks_like_ct", message=message)]
