"""Choose a model's postprocessing on its validation cases."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from segwright_inference.runtimes.onnx_runtime import Runner
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.metrics.lesions import lesion_scores
from segwright_shared.models.inference_config import Crf, InferenceConfig
from segwright_trainer.publishing.scoring import dice_by_label, predicted

LEAST_GAIN = 0.001
"""The Dice that an extra step must gain, and that a saving may lose."""
WINDOW_TOLERANCE = 0.01
BOX_MARGIN_MM = 12
SMALL_PART = 0.3
CACHE_BYTES = 2**30


class ValidationScore(NamedTuple):
    dice: float
    lesion_recall: float


def choose_postprocessing(
    config: InferenceConfig,
    runner: Runner,
    dataset: Dataset,
    cases: Sequence[tuple[Study, Volume]],
    has_time: Callable[[], bool],
) -> InferenceConfig:
    """Try each change in turn and keep those that gain enough, for as long as there is time."""
    runner = _cached(runner)
    best = _score(config, runner, cases)
    for changes, least_gain in (
        (_smaller_windows, WINDOW_TOLERANCE),
        (_component_filters, LEAST_GAIN / 10),
        (lambda config: _boxes(config, dataset), -LEAST_GAIN),
        (lambda config: _mirrorings(config, dataset), LEAST_GAIN / 2),
        (_crfs, LEAST_GAIN),
    ):
        for candidate in changes(config):
            if not has_time():
                return config
            quality = _score(candidate, runner, cases)
            if (
                quality.dice > best.dice + least_gain
                and quality.lesion_recall >= best.lesion_recall
            ):
                config, best = candidate, quality
    return config


def _smaller_windows(config: InferenceConfig) -> Iterator[InferenceConfig]:
    """A recurrent network may fail on a longer sequence than it was trained on."""
    if config.architecture.is_recurrent and not config.patching.paper_rule:
        z, y, x = config.patching.window
        yield config.replace(patching=config.patching.replace(window=(z, y // 3 + 1, x // 3 + 1)))


def _component_filters(config: InferenceConfig) -> Iterator[InferenceConfig]:
    for components in ("largest", "largest_per_label"):
        yield config.replace(refinement=config.refinement.replace(components=components))


def _boxes(config: InferenceConfig, dataset: Dataset) -> Iterator[InferenceConfig]:
    """Only for compact structures: a look at some of the slices could miss a scattered one."""
    shares = [
        np.prod(np.divide(case.extent_mm, np.multiply(case.shape, case.spacing_mm))[1:])
        for case in dataset.cases
    ]
    compact = config.refinement.components != "all" and not config.lesion_labels
    if compact and config.architecture.dimensions == 2 and np.median(shares) < SMALL_PART:
        yield config.replace(refinement=config.refinement.replace(box_margin_mm=BOX_MARGIN_MM))


def _mirrorings(config: InferenceConfig, dataset: Dataset) -> Iterator[InferenceConfig]:
    """Mirroring doubles the time, so it is tried only with a box, whose loss it may make up."""
    if dataset.mirror_axes[2]:
        for boxed in _boxes(config, dataset):
            yield boxed.replace(refinement=boxed.refinement.replace(mirrored=True))


def _crfs(config: InferenceConfig) -> Iterator[InferenceConfig]:
    voxel_mm = config.preprocessing.spacing_mm[-1] or 1.5
    for voxels, weight in ((1, 1), (2, 3)):
        crf = Crf(sigma_mm=voxels * voxel_mm, weight=weight)
        yield config.replace(refinement=config.refinement.replace(use_crf=True, crf=crf))


def _score(
    config: InferenceConfig, runner: Runner, cases: Sequence[tuple[Study, Volume]]
) -> ValidationScore:
    dices: list[float] = []
    recalls = []
    for study, truth in cases:
        mask = predicted(study, truth, config, runner)
        dices += dice_by_label(mask, truth, config).values()
        if config.lesion_labels:
            recalls.append(lesion_scores(mask, truth).lesion_recall)
    return ValidationScore(float(np.mean(dices or 0)), float(np.mean(recalls or 0)))


def _cached(runner: Runner) -> Runner:
    """Cache the logits, since most candidates show the network the same patches."""
    answers: dict[tuple[tuple[int, ...], bytes], np.ndarray] = {}

    def run(image: np.ndarray) -> np.ndarray:
        key = image.shape, hashlib.sha256(np.ascontiguousarray(image).data).digest()
        if key in answers:
            return answers[key]
        logits = runner(image)
        if sum(answer.nbytes for answer in answers.values()) < CACHE_BYTES:
            answers[key] = logits
        return logits

    return run
