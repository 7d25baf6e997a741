"""The phases of a result that are shown."""

from typing import NamedTuple

import numpy as np

from segwright_inference.cardiac import Heart
from segwright_inference.result import Result, Segmentation


class Phase(NamedTuple):
    """`suffix` goes into file names, and `title` is for people. Both are empty for a volume."""

    number: int
    suffix: str
    title: str


def key_phases(segmentation: Segmentation, result: Result) -> list[Phase]:
    """End-diastole and end-systole; failing those, the extremes of the main structure."""
    if not segmentation.mask.is_cine:
        return [Phase(0, "", "")]
    cardiac, labels = result.cardiac, segmentation.card.method.scored_labels
    if cardiac and cardiac.ed_phase is not None and cardiac.es_phase is not None:
        return [
            Phase(cardiac.ed_phase, "-ed", "end-diastole"),
            Phase(cardiac.es_phase, "-es", "end-systole"),
        ]
    heart = Heart.among(labels)
    curve_ml = result.volumes_ml[(heart.left if heart else labels[0]).name]
    extremes = dict.fromkeys((int(np.argmax(curve_ml)), int(np.argmin(curve_ml))))
    return [_numbered(index) for index in extremes]


def all_phases(segmentation: Segmentation, result: Result) -> list[Phase]:
    keys = {phase.number: phase for phase in key_phases(segmentation, result)}
    return [keys.get(index) or _numbered(index) for index in range(len(segmentation.mask.phases))]


def _numbered(index: int) -> Phase:
    return Phase(index, f"-phase{index:02}", f"phase {index}")
