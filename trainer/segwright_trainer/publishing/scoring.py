"""An exported network's scores, through the serving pipeline and on the original grids."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from segwright_inference.pipeline import segment_study
from segwright_inference.runtimes.onnx_runtime import Runner
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.datasets.dataset import Case
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.metrics.masks import LabelScore, dice, label_scores
from segwright_shared.models.card import CaseScores, Estimate, LabelScores, Scores
from segwright_shared.models.inference_config import InferenceConfig

BOOTSTRAP_DRAWS = 2000


@dataclass(frozen=True)
class ScoredCase:
    """By label name. A label that is in neither mask has no Dice, and cannot flatter the mean."""

    case: Case
    labels: dict[str, LabelScore]
    seconds: float

    @property
    def mean_dice(self) -> float:
        return float(np.mean([score.dice for score in self.labels.values()] or 1))


def predicted(study: Study, truth: Volume, config: InferenceConfig, runner: Runner) -> Volume:
    """The served mask, erased where the truth has an ignored label."""
    mask = segment_study(study, config, runner, Stopwatch()).mask
    ignored = [label.value for label in config.labels if label.ignored]
    return replace(mask, data=np.where(np.isin(truth.data, ignored), 0, mask.data))


def dice_by_label(mask: Volume, truth: Volume, config: InferenceConfig) -> dict[str, float]:
    pairs = {
        label.name: (mask.data == label.value, truth.data == label.value)
        for label in config.scored_labels
    }
    return {name: dice(a, b) for name, (a, b) in pairs.items() if a.any() or b.any()}


def score_case(
    case: Case, study: Study, truth: Volume, config: InferenceConfig, runner: Runner
) -> tuple[ScoredCase, Volume]:
    started = time.perf_counter()
    mask = predicted(study, truth, config, runner)
    seconds = time.perf_counter() - started
    by_value = label_scores(mask, truth)
    scores = {x.name: by_value[x.value] for x in config.scored_labels if x.value in by_value}
    return ScoredCase(case, scores, seconds), mask


def summarise(
    cases: Sequence[ScoredCase],
    config: InferenceConfig,
    split: Literal["test", "validation", "training"],
) -> Scores:
    labels = {}
    for name in (label.name for label in config.scored_labels):
        present = [scored for scored in cases if name in scored.labels]
        if overlap := _estimate(present, [scored.labels[name].dice for scored in present]):
            distance = _estimate(present, [scored.labels[name].hd95_mm for scored in present])
            labels[name] = LabelScores(dice=overlap, hd95_mm=distance)
    overall = _estimate(cases, [scored.mean_dice if scored.labels else None for scored in cases])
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


def _estimate(cases: Sequence[ScoredCase], values: Sequence[float | None]) -> Estimate | None:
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
