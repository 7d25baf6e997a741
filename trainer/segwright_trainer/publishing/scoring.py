"""An exported network's scores, through the serving pipeline and on the original grids."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from segwright_inference.pipeline import segment_study
from segwright_inference.runtimes.onnx_runtime import Runner
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.datasets.dataset import Case
from segwright_shared.datasets.partial import Reference
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.labels import values_by_name
from segwright_shared.metrics.masks import (
    LabelScore,
    structure_dice,
    structure_scores,
    voxel_counts,
)
from segwright_shared.metrics.statistics import interval_of_mean
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.scores import CaseScores, Estimate, LabelScores, Scores, SplitName


@dataclass(frozen=True)
class ScoredCase:
    """By label or region. One that is in neither mask has no score, and cannot flatter the mean.

    `voxels` are each label's counts in the mask that users are shown, and in the reference.
    """

    case: Case
    labels: dict[str, LabelScore]
    voxels: dict[str, tuple[int, int]]
    confidence: float
    seconds: float

    @property
    def mean_dice(self) -> float:
        return float(np.mean([score.dice for score in self.labels.values()] or 1))


def predicted(study: Study, truth: Volume, config: InferenceConfig, runner: Runner) -> Volume:
    """The served mask, erased where the truth has an ignored label or was not drawn."""
    return _without_ignored(segment_study(study, config, runner, Stopwatch()).mask, truth, config)


def dice_by_label(mask: Volume, truth: Volume, config: InferenceConfig) -> dict[str, float]:
    return structure_dice(mask.data, truth.data, _structures(truth, config))


def score_case(
    case: Case, study: Study, truth: Volume, config: InferenceConfig, runner: Runner
) -> tuple[ScoredCase, Volume, Volume]:
    """The scores, the mask that they are of, and the mask that users are shown."""
    started = time.perf_counter()
    prediction = segment_study(study, config, runner, Stopwatch())
    seconds = time.perf_counter() - started
    mask = _without_ignored(prediction.mask, truth, config)
    structures = _structures(truth, config)
    shown, true = (
        Counter(voxel_counts(x.data)) for x in (_where_drawn(prediction.mask, truth), truth)
    )
    voxels = dict.fromkeys(values_by_name(config.scored_labels), (0, 0))
    for name, values in structures.items():
        voxels[name] = sum(shown[x] for x in values), sum(true[x] for x in values)
    scores = structure_scores(mask, truth, structures)
    return ScoredCase(case, scores, voxels, prediction.confidence, seconds), mask, prediction.mask


def summarise(cases: Sequence[ScoredCase], config: InferenceConfig, split: SplitName) -> Scores:
    names = list(values_by_name(config.scored_labels))
    by_label = {name: _label_scores(cases, name) for name in names}
    return Scores(
        split=split,
        patients=len({scored.case.patient for scored in cases}),
        dice=estimate([(x.case, x.mean_dice) for x in cases if x.labels]) or Estimate(mean=0),
        labels={name: scores for name, scores in by_label.items() if scores},
        unscored=tuple(name for name in names if not any(x.voxels[name][1] for x in cases)),
        cases=tuple(
            CaseScores(case=scored.case.id, dice=round(scored.mean_dice, 4))
            for scored in sorted(cases, key=lambda scored: scored.mean_dice)
        ),
        seconds_per_case=round(float(np.median([scored.seconds for scored in cases])), 3),
    )


def estimate(values: Sequence[tuple[Case, float]]) -> Estimate | None:
    if not values:
        return None
    interval = interval_of_mean((case.patient, value) for case, value in values)
    low, high = (None if end is None else round(end, 4) for end in interval)
    return Estimate(mean=round(fmean(value for _, value in values), 4), low=low, high=high)


def _label_scores(cases: Sequence[ScoredCase], name: str) -> LabelScores | None:
    scores = [(scored.case, scored.labels[name]) for scored in cases if name in scored.labels]
    if (dice := estimate([(case, score.dice) for case, score in scores])) is None:
        return None
    voxels = [(scored.case, *scored.voxels[name]) for scored in cases]
    shown_total, true_total = np.sum([counts for _, *counts in voxels], axis=0)
    errors = [(case, 100 * abs(shown - true) / true) for case, shown, true in voxels if true]
    return LabelScores(
        dice=dice,
        hd95_mm=estimate([(case, score.hd95_mm) for case, score in scores]),
        volume_error_percent=estimate(errors),
        volume_ratio=round(shown_total / true_total, 3) if true_total else None,
    )


def _structures(truth: Volume, config: InferenceConfig) -> dict[str, tuple[int, ...]]:
    """The labels and regions that a reference can judge: those that were drawn in full."""
    undrawn = set(truth.undrawn if isinstance(truth, Reference) else ())
    named = values_by_name(config.scored_labels)
    return {name: values for name, values in named.items() if undrawn.isdisjoint(values)}


def _where_drawn(mask: Volume, truth: Volume) -> Volume:
    return truth.scored_part(mask) if isinstance(truth, Reference) else mask


def _without_ignored(mask: Volume, truth: Volume, config: InferenceConfig) -> Volume:
    mask = _where_drawn(mask, truth)
    if ignored := [label.value for label in config.labels if label.ignored]:
        return replace(mask, data=np.where(np.isin(truth.data, ignored), 0, mask.data))
    return mask
