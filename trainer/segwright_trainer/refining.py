"""Choose, on validation cases, what serving does around the network."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from segwright_inference.runtime import Network
from segwright_shared.card import Crf, Method
from segwright_shared.datasets import Dataset
from segwright_shared.lesion_metrics import lesion_scores
from segwright_shared.volume import Study, Volume
from segwright_trainer.scoring import dice_by_label, predicted

WORTHWHILE = 0.001
"""The Dice that an extra step must gain, and that a saving may lose."""
WINDOW_TOLERANCE = 0.01
BOX_MARGIN_MM = 12
SMALL_PART = 0.3
CACHE_BYTES = 2**30


class Quality(NamedTuple):
    dice: float
    lesion_recall: float


def choose_method(
    method: Method,
    network: Network,
    dataset: Dataset,
    cases: Sequence[tuple[Study, Volume]],
    has_time: Callable[[], bool],
) -> Method:
    """Try each change in turn and keep those that pay, for as long as there is time."""
    network = _remembering(network)
    best = _quality(method, network, cases)
    for changes, least_gain in (
        (_smaller_windows, WINDOW_TOLERANCE),
        (_component_filters, WORTHWHILE / 10),
        (lambda method: _boxes(method, dataset), -WORTHWHILE),
        (lambda method: _mirrorings(method, dataset), WORTHWHILE / 2),
        (_crfs, WORTHWHILE),
    ):
        for candidate in changes(method):
            if not has_time():
                return method
            quality = _quality(candidate, network, cases)
            if (
                quality.dice > best.dice + least_gain
                and quality.lesion_recall >= best.lesion_recall
            ):
                method, best = candidate, quality
    return method


def _smaller_windows(method: Method) -> Iterator[Method]:
    """A recurrent network may fail over a longer run than it has learnt to hold."""
    if method.architecture.kind == "mdgru" and not method.patching.paper_rule:
        z, y, x = method.patching.window
        yield method.but(patching=method.patching.but(window=(z, y // 3 + 1, x // 3 + 1)))


def _component_filters(method: Method) -> Iterator[Method]:
    for components in ("largest", "largest_per_label"):
        yield method.but(refinement=method.refinement.but(components=components))


def _boxes(method: Method, dataset: Dataset) -> Iterator[Method]:
    """Only for compact structures: a look at some of the slices could miss a scattered one."""
    shares = [
        np.prod(np.divide(case.extent_mm, np.multiply(case.shape, case.spacing_mm))[1:])
        for case in dataset.cases
    ]
    compact = method.refinement.components != "all" and not method.counts_lesions
    if compact and method.architecture.dimensions == 2 and np.median(shares) < SMALL_PART:
        yield method.but(refinement=method.refinement.but(box_margin_mm=BOX_MARGIN_MM))


def _mirrorings(method: Method, dataset: Dataset) -> Iterator[Method]:
    """Only a box saves enough time for it, and it may make up for a box that lost accuracy."""
    if not dataset.sided:
        for boxed in _boxes(method, dataset):
            yield boxed.but(refinement=boxed.refinement.but(mirrored=True))


def _crfs(method: Method) -> Iterator[Method]:
    voxel_mm = method.preprocessing.spacing_mm[-1] or 1.5
    for voxels, weight in ((1, 1), (2, 3)):
        crf = Crf(sigma_mm=voxels * voxel_mm, weight=weight)
        yield method.but(refinement=method.refinement.but(use_crf=True, crf=crf))


def _quality(method: Method, network: Network, cases: Sequence[tuple[Study, Volume]]) -> Quality:
    dices: list[float] = []
    recalls = []
    for study, truth in cases:
        mask = predicted(study, truth, method, network)
        dices += dice_by_label(mask, truth, method).values()
        if method.counts_lesions:
            recalls.append(lesion_scores(mask, truth).lesion_recall)
    return Quality(float(np.mean(dices or 0)), float(np.mean(recalls or 0)))


def _remembering(network: Network) -> Network:
    """Most candidates show the network the same patches."""
    answers: dict[tuple[tuple[int, ...], bytes], np.ndarray] = {}

    def run(image: np.ndarray) -> np.ndarray:
        key = image.shape, hashlib.sha256(np.ascontiguousarray(image).data).digest()
        if key in answers:
            return answers[key]
        logits = network(image)
        if sum(answer.nbytes for answer in answers.values()) < CACHE_BYTES:
            answers[key] = logits
        return logits

    return run
