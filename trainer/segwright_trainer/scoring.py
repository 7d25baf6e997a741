"""An exported network's scores, through the serving pipeline and on the original grids."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from segwright_inference.pipeline import segment_study
from segwright_inference.runtime import Network
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.card import CaseScores, Estimate, LabelScores, Method, Scores
from segwright_shared.datasets import Case
from segwright_shared.metrics import dice, hd95_mm
from segwright_shared.volume import Study, Volume

BOOTSTRAP_DRAWS = 2000


@dataclass(frozen=True)
class Scored:
    """By label name. A label that is in neither mask has no Dice, and cannot flatter the mean."""

    case: Case
    dice: dict[str, float]
    hd95_mm: dict[str, float | None]
    seconds: float

    @property
    def mean_dice(self) -> float:
        return float(np.mean(list(self.dice.values()) or 1))


def predicted(study: Study, truth: Volume, method: Method, network: Network) -> Volume:
    """The served mask, erased where the truth has an ignored label."""
    mask, _ = segment_study(study, method, network, Stopwatch())
    ignored = [label.value for label in method.labels if label.ignored]
    return replace(mask, data=np.where(np.isin(truth.data, ignored), 0, mask.data))


def dice_by_label(mask: Volume, truth: Volume, method: Method) -> dict[str, float]:
    pairs = {
        label.name: (mask.data == label.value, truth.data == label.value)
        for label in method.scored_labels
    }
    return {name: dice(a, b) for name, (a, b) in pairs.items() if a.any() or b.any()}


def score_case(
    case: Case, study: Study, truth: Volume, method: Method, network: Network
) -> tuple[Scored, Volume]:
    started = time.perf_counter()
    mask = predicted(study, truth, method, network)
    seconds = time.perf_counter() - started
    distances_mm = {
        label.name: hd95_mm(mask.data == label.value, truth.data == label.value, mask.spacing_mm)
        for label in method.scored_labels
    }
    return Scored(case, dice_by_label(mask, truth, method), distances_mm, seconds), mask


def summarise(
    cases: Sequence[Scored], method: Method, split: Literal["test", "validation", "training"]
) -> Scores:
    labels = {}
    for name in (label.name for label in method.scored_labels):
        if overlap := _estimate(cases, [scored.dice.get(name) for scored in cases]):
            distance = _estimate(cases, [scored.hd95_mm[name] for scored in cases])
            labels[name] = LabelScores(dice=overlap, hd95_mm=distance)
    overall = _estimate(cases, [scored.mean_dice if scored.dice else None for scored in cases])
    return Scores(
        split=split,
        patients=len({scored.case.patient for scored in cases}),
        dice=overall or Estimate(mean=0, low=0, high=1),
        labels=labels,
        cases=tuple(
            CaseScores(case=scored.case.id, dice=round(scored.mean_dice, 4))
            for scored in sorted(cases, key=lambda scored: scored.mean_dice)
        ),
        seconds_per_case=round(float(np.median([scored.seconds for scored in cases])), 3),
    )


def _estimate(cases: Sequence[Scored], values: Sequence[float | None]) -> Estimate | None:
    """Patients are drawn whole, since one patient's cases are not independent."""
    by_patient = defaultdict(list)
    for scored, value in zip(cases, values, strict=True):
        if value is not None:
            by_patient[scored.case.patient].append(value)
    if not by_patient:
        return None
    sums, counts = np.array([(sum(v), len(v)) for v in by_patient.values()]).T
    draws = np.random.default_rng(0).integers(len(sums), size=(BOOTSTRAP_DRAWS, len(sums)))
    low, high = np.percentile(sums[draws].sum(1) / counts[draws].sum(1), (2.5, 97.5)).round(4)
    return Estimate(mean=round(sums.sum() / counts.sum(), 4), low=low, high=high)
