"""Choose a model's postprocessing and precision on its validation cases."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segwright_inference.runtimes.onnx_runtime import Runner
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.metrics.lesions import lesion_scores
from segwright_shared.models.inference_config import Crf, InferenceConfig, Postprocessing
from segwright_trainer.publishing.scoring import dice_by_label, predicted

LEAST_GAIN = 0.001
"""The Dice that an extra step must gain, and that a saving may lose."""
LARGEST_CASE_LOSS = 0.02
"""No gain on average is worth this much of any one case."""
FRAGMENT_SHARE = 0.05
"""Outlines that shift between slices cut off up to this much of a label, in ACDC and in M&Ms."""
WINDOW_TOLERANCE = 0.01
LOWER_THRESHOLDS = (0.375, 0.25, 0.125, 0.0625)
SLIGHT_BIAS, UNBIASED_LOSS = 0.03, 0.005
"""The error in lesions' volumes that is left alone, and the Dice that mending it may cost."""
BOX_MARGIN_MM = 12
SMALL_PART = 0.3
CACHE_BYTES = 2**29

Cases = Iterable[tuple[Study, Volume]]
"""Studies with their references. They are gone through once for each candidate."""
Changes = Callable[[InferenceConfig, Dataset], Iterator[InferenceConfig]]


class ValidationScore(NamedTuple):
    """`dice` has each case's mean. `lesion_bias` is the log of the median ratio of volumes."""

    dice: np.ndarray
    lesion_recall: float
    lesion_bias: float = 0

    def beats(self, other: ValidationScore, least_gain: float) -> bool:
        gains = self.dice - other.dice
        is_harmless = gains.min() > -LARGEST_CASE_LOSS and self.lesion_recall >= other.lesion_recall
        return bool(is_harmless and gains.mean() > least_gain)


def choose_postprocessing(
    config: InferenceConfig,
    runner: Runner,
    dataset: Dataset,
    cases: Cases,
    has_time: Callable[[], bool],
    int8: Runner | None = None,
    only_precision: bool = False,
) -> InferenceConfig:
    """Try each change in turn and keep those that gain enough, for as long as there is time.

    `runner` is the network in float32, and `int8` the same in integers, if it can be.
    """
    runners = {"float32": _cached(runner), "int8": _cached(int8 or runner)}
    precision: list[tuple[Changes, float]] = [(_in_int8, -LEAST_GAIN)] if int8 else []
    steps = [
        (_smaller_windows, WINDOW_TOLERANCE),
        (_component_filters, LEAST_GAIN / 10),
        *precision,
        (_without_cascade, LEAST_GAIN),
        (_boxes, -LEAST_GAIN),
        (_mirrorings, LEAST_GAIN / 2),
        (_crfs, LEAST_GAIN),
    ]
    best = None
    if config.lesion_labels and not only_precision:
        config, best = _unbiased(config, runners[config.precision], cases, has_time)
    for changes, least_gain in precision if only_precision else steps:
        for candidate in changes(config, dataset):
            best = best or _score(config, runners[config.precision], cases)
            if not has_time():
                return config
            score = _score(candidate, runners[candidate.precision], cases)
            if score.beats(best, least_gain):
                config, best = candidate, score
    return config


def _unbiased(
    config: InferenceConfig, runner: Runner, cases: Cases, has_time: Callable[[], bool]
) -> tuple[InferenceConfig, ValidationScore]:
    """Move the lesions' threshold for as long as that brings their volumes nearer the truth."""
    best = first = _score(config, runner, cases)
    for lower in LOWER_THRESHOLDS:
        if abs(best.lesion_bias) < SLIGHT_BIAS or not has_time():
            break
        candidate = _with(config, lesion_threshold=lower if first.lesion_bias < 0 else 1 - lower)
        score = _score(candidate, runner, cases)
        is_harmless = score.dice.mean() > first.dice.mean() - UNBIASED_LOSS
        if abs(score.lesion_bias) >= abs(best.lesion_bias) or not is_harmless:
            break
        config, best = candidate, score
    return config, best


def harmless_part(
    steps: Postprocessing, config: InferenceConfig, dataset: Dataset
) -> Postprocessing:
    """A parent's steps, less any that would not be candidates on this dataset."""
    scattered = {*_scattered_labels(config, dataset), *steps.unfiltered}
    candidates = [each.refinement.components for each in _component_filters(config, dataset)]
    return steps.replace(
        components=steps.components if steps.components in candidates else "all",
        unfiltered=sorted(scattered),
        box_margin_mm=None if scattered else steps.box_margin_mm,
        mirrored=steps.mirrored and dataset.mirror_axes[2],
    )


def _smaller_windows(config: InferenceConfig, dataset: Dataset) -> Iterator[InferenceConfig]:
    """A recurrent network may fail on a longer sequence than it was trained on."""
    is_full_size = config.architecture.multiple == (1, 1, 1)
    if config.architecture.is_recurrent and is_full_size and not config.patching.paper_rule:
        z, y, x = config.patching.window
        yield config.replace(patching=config.patching.replace(window=(z, y // 3 + 1, x // 3 + 1)))


def _component_filters(config: InferenceConfig, dataset: Dataset) -> Iterator[InferenceConfig]:
    """A filter that would harm a label of any case in the dataset is never a candidate."""
    scattered = _scattered_labels(config, dataset)
    if not config.lesion_labels and _is_whole(dataset, 0):
        yield _with(config, components="largest")
    if len(scattered) < len(config.scored_labels):
        yield _with(config, components="largest_per_label", unfiltered=scattered)


def with_cascade(config: InferenceConfig) -> InferenceConfig:
    """A network that has learnt to look coarsely does so, unless validation finds that it loses.

    Scans that need a cascade are those for which a budget may allow no choice at all.
    """
    return _with(config, box_margin_mm=BOX_MARGIN_MM) if _has_cascade(config) else config


def _without_cascade(config: InferenceConfig, dataset: Dataset) -> Iterator[InferenceConfig]:
    if _has_cascade(config):
        yield _with(config, box_margin_mm=None)


def _has_cascade(config: InferenceConfig) -> bool:
    return config.coarse_factor > 1 and config.architecture.dimensions == 3


def _in_int8(config: InferenceConfig, dataset: Dataset) -> Iterator[InferenceConfig]:
    yield config.replace(precision="int8")


def _boxes(config: InferenceConfig, dataset: Dataset) -> Iterator[InferenceConfig]:
    """In 2D, and only for compact structures: a look at some slices could miss a scattered one."""
    shares = [
        np.prod(np.divide(case.extent_mm, np.multiply(case.shape, case.spacing_mm))[1:])
        for case in dataset.cases
    ]
    compact = config.refinement.components != "all" and not _scattered_labels(config, dataset)
    if config.architecture.dimensions == 2 and compact and np.median(shares) < SMALL_PART:
        yield _with(config, box_margin_mm=BOX_MARGIN_MM)


def _mirrorings(config: InferenceConfig, dataset: Dataset) -> Iterator[InferenceConfig]:
    """Mirroring doubles the time, so it is tried only with a box, whose loss it may make up."""
    if dataset.mirror_axes[2]:
        yield from (_with(boxed, mirrored=True) for boxed in _boxes(config, dataset))


def _crfs(config: InferenceConfig, dataset: Dataset) -> Iterator[InferenceConfig]:
    voxel_mm = config.preprocessing.spacing_mm[-1] or 1.5
    for voxels, weight in ((1, 1), (2, 3)):
        yield _with(config, use_crf=True, crf=Crf(sigma_mm=voxels * voxel_mm, weight=weight))


def _with(config: InferenceConfig, **steps: object) -> InferenceConfig:
    return config.replace(refinement=config.refinement.replace(**steps))


def _scattered_labels(config: InferenceConfig, dataset: Dataset) -> list[int]:
    """Lesions are among them even if each case so far has had one."""
    labels = config.scored_labels
    return [x.value for x in labels if x.kind == "lesions" or not _is_whole(dataset, x.value)]


def _is_whole(dataset: Dataset, value: int) -> bool:
    """Whether a label, or with 0 the whole mask, is in one piece in every case."""
    parts = (case.parts[value] for case in dataset.cases if value in case.parts)
    return all(each.count == 1 and each.minor_share <= FRAGMENT_SHARE for each in parts)


def _score(config: InferenceConfig, runner: Runner, cases: Cases) -> ValidationScore:
    dices, recalls, ratios, lesions = [], [], [], [label.value for label in config.lesion_labels]
    for study, truth in cases:
        mask = predicted(study, truth, config, runner)
        dices.append(np.mean(list(dice_by_label(mask, truth, config).values()) or 1))
        if lesions:
            found, true = (replace(x, data=np.isin(x.data, lesions)) for x in (mask, truth))
            recalls.append(lesion_scores(found, true).lesion_recall)
            ratios.append((np.count_nonzero(found.data) + 1) / (np.count_nonzero(true.data) + 1))
    bias = float(np.median(np.log(ratios or 1)))
    return ValidationScore(np.array(dices), float(np.mean(recalls or 0)), bias)


def _cached(runner: Runner) -> Runner:
    """Cache the logits, since most candidates show the network the same patches."""
    answers: dict[tuple[tuple[int, ...], bytes], np.ndarray] = {}

    def run(image: np.ndarray) -> np.ndarray:
        key = image.shape, hashlib.sha256(np.ascontiguousarray(image).data).digest()
        if key in answers:
            return answers[key]
        logits = runner(image)
        if sum(answer.nbytes for answer in (logits, *answers.values())) < CACHE_BYTES:
            answers[key] = logits
        return logits

    return run
