"""From a segmentation to its result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from segwright_inference.measurements.analysis import MeasuredMask
from segwright_inference.measurements.table import ANALYSES
from segwright_inference.measurements.vitals import FROM_HEADER, Vitals
from segwright_inference.quality import doubts, quality_of
from segwright_inference.result import NOTHING_FOUND, WRONG_INPUT, Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.geometry.bounds import bounding_box
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import ResultWarning
from segwright_shared.labels import Label, values_by_name
from segwright_shared.models.card import INTENDED_USE


def measure(segmentation: Segmentation, vitals: Vitals = FROM_HEADER) -> Result:
    doubted = doubts(segmentation)
    segmentation = segmentation.on_input_grid()
    card, study, mask = segmentation.card, segmentation.study, segmentation.mask
    labels, drawn = segmentation.labels, segmentation.drawn_phases
    curves_ml = _curves_ml(mask, labels)
    is_wrong_input = any(warning.code in WRONG_INPUT for warning in doubted)
    warnings = [*study.warnings, *segmentation.warnings, *doubted]
    if not any(curve.any() for curve in curves_ml.values()):
        cause = ": the model found nothing. Check that the scan is of its kind"
        message = f"The mask is empty{'' if segmentation.correction else cause}."
        warnings.append(ResultWarning(code="empty_mask", message=message))
    analyses: dict[str, Any] = {}
    chosen = segmentation.correction.phases if segmentation.correction else {}
    measured = MeasuredMask(
        study.channels[0],
        mask,
        labels,
        is_wrong_input,
        vitals,
        study.omissions,
        drawn,
        chosen,
        segmentation.prior,
    )
    for name, kind in ANALYSES.items():
        analyses[name], faults = kind.of(measured)
        warnings += faults
    is_found = not any(warning.code in NOTHING_FOUND for warning in warnings)
    return Result(
        model=card.reference if card else None,
        mask_source="user" if segmentation.correction else "model",
        volumes_ml={
            name: _volumes_ml(curve, drawn) if is_found else None
            for name, curve in curves_ml.items()
        },
        quality=quality_of(segmentation, warnings),
        warnings=warnings,
        series=study.series,
        seconds={stage: round(seconds, 4) for stage, seconds in segmentation.seconds.items()},
        intended_use=card.intended_use if card else INTENDED_USE,
        **analyses,
    )


def _volumes_ml(curve_ml: np.ndarray, drawn: Sequence[int]) -> float | list[float | None] | None:
    by_phase = [ml if n in drawn else None for n, ml in enumerate(curve_ml.round(6).tolist())]
    return by_phase if len(by_phase) > 1 else by_phase[0]


def _curves_ml(mask: Volume, labels: Sequence[Label]) -> dict[str, np.ndarray]:
    box = bounding_box(mask.data.max(axis=3) if mask.is_cine else mask.data) or (slice(0),)
    phases = [phase[box].ravel("K") for phase in mask.phases]
    counts = {x.value: [np.count_nonzero(phase == x.value) for phase in phases] for x in labels}
    return {
        name: np.sum([counts[value] for value in values], axis=0) * mask.voxel_ml
        for name, values in values_by_name(labels).items()
    }
