"""From a segmentation to its result."""

from typing import Any

import numpy as np

from segwright_inference.measurements.analysis import MeasuredMask
from segwright_inference.measurements.table import ANALYSES
from segwright_inference.quality import doubts, quality_of
from segwright_inference.result import WRONG_INPUT, Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import ResultWarning


def measure(segmentation: Segmentation) -> Result:
    doubted = doubts(segmentation)
    segmentation = segmentation.on_input_grid()
    card, study, mask = segmentation.card, segmentation.study, segmentation.mask
    labels = card.method.scored_labels
    curves_ml = {label.name: _curve_ml(mask, label.value) for label in labels}
    is_wrong_input = any(warning.code in WRONG_INPUT for warning in doubted)
    warnings = [*study.warnings, *segmentation.warnings, *doubted]
    if not any(curve.any() for curve in curves_ml.values()):
        message = "The mask is empty: the model found nothing. Check that the scan is of its kind."
        warnings.append(ResultWarning(code="empty_mask", message=message))
    analyses: dict[str, Any] = {}
    for name, kind in ANALYSES.items():
        analyses[name], faults = kind.of(MeasuredMask(mask, labels, curves_ml, is_wrong_input))
        warnings += faults
    return Result(
        model=card.reference,
        volumes_ml={
            name: (curve if mask.is_cine else curve[0]).round(6).tolist()
            for name, curve in curves_ml.items()
        },
        quality=quality_of(segmentation, warnings),
        warnings=warnings,
        series=study.series,
        seconds={stage: round(seconds, 4) for stage, seconds in segmentation.seconds.items()},
        intended_use=card.intended_use,
        **analyses,
    )


def _curve_ml(mask: Volume, value: int) -> np.ndarray:
    return np.array([np.count_nonzero(phase == value) for phase in mask.phases]) * mask.voxel_ml
