"""From a study to its mask."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segwright_inference.outputs.formats import FORMATS, check_formats
from segwright_inference.postprocessing.decision import Decision
from segwright_inference.postprocessing.probabilities import ProbabilityMaps
from segwright_inference.prediction.box import boxes_to_try, touches_edge
from segwright_inference.prediction.image import NetworkImage
from segwright_inference.prediction.predictor import Predictor
from segwright_inference.prior import with_prior
from segwright_inference.runtimes.loading import load_runner
from segwright_inference.runtimes.onnx_runtime import Runner
from segwright_inference.segmentation import Segmentation
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.errors import InputError
from segwright_shared.geometry.bounds import Box
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.inputs import Input, read_study
from segwright_shared.io.study import ResultWarning, Study
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.registry import PublishedModel

SMALLER_PATCHES = ResultWarning(
    code="smaller_patches",
    message="Memory ran out, so the network saw smaller patches than usual. The mask may differ "
    "from that of another run. Free some memory to get the usual one.",
)


class Prediction(NamedTuple):
    """The fields are as in `Segmentation`."""

    mask: Volume
    probabilities: ProbabilityMaps | None
    confidence: float
    """The mean Dice that the network's own probabilities expect, over the labels that it found."""
    warnings: list[ResultWarning]


def segment_files(
    inputs: Sequence[Input],
    model: PublishedModel,
    *,
    turn: AbstractContextManager[object] | None = None,
    series: Sequence[str] = (),
    crf: bool | None = None,
    formats: Collection[str] = (),
    prior: Sequence[Input] = (),
) -> Segmentation:
    """`crf` overrides the card's choice. `formats` are those that the caller will write.

    Threads that share a lock as their `turn` read side by side, and segment one at a time.
    """
    config, watch = model.card.method, Stopwatch()
    if prior and not config.lesion_labels:
        raise InputError(f"{model.card.reference} finds no lesions, so it has no use for a prior.")
    if crf is not None:
        config = config.replace(refinement=config.refinement.replace(use_crf=crf))
    with watch("read"):
        study = read_study(inputs, config.preprocessing.channels, series)
    check_formats(formats, study.is_dicom)
    probabilities = any(FORMATS[name].needs_probabilities for name in formats)
    with turn or nullcontext():
        with watch("load"):
            runner = load_runner(model)
        found = segment_study(study, config, runner, watch, probabilities)
    segmentation = Segmentation(model.card, study, **found._asdict(), seconds=watch.seconds)
    if not prior:
        return segmentation
    with watch("prior"):
        try:
            earlier = segment_files(prior, model, crf=crf)
        except InputError as error:
            error.args = (f"In the prior scan: {error}",)
            raise
        return with_prior(segmentation, earlier)


def segment_study(
    study: Study,
    config: InferenceConfig,
    runner: Runner,
    watch: Stopwatch,
    probabilities: bool = False,
) -> Prediction:
    """The mask on the first channel's grid and, if asked for, the probability of each label."""
    planned = Predictor.of(study.channels[0], config, runner, watch)
    predictor: Predictor | None = planned
    while predictor:
        with suppress(MemoryError):
            found = _in_smallest_box(study, predictor, probabilities)
            return (
                found if predictor.sees_as(planned) else found._replace(warnings=[SMALLER_PATCHES])
            )
        predictor = predictor.halved()
    raise MemoryError


def _in_smallest_box(study: Study, predictor: Predictor, probabilities: bool) -> Prediction:
    """One box serves all phases. The next is tried if a label touches its edge or is missing."""
    first, config, grid = study.channels[0], predictor.config, predictor.grid
    with predictor.watch("preprocess"):
        phases = zip(*(channel.phases for channel in study.channels), strict=True)
        images = [NetworkImage(phase, grid, config.preprocessing) for phase in phases]
    for box, needs_every_label in boxes_to_try(predictor, images[0], first.is_cine):
        maps = ProbabilityMaps(first, config, grid) if probabilities else None
        masks, counts = zip(*_each_phase(predictor, images, box, maps), strict=True)
        overlap, total = np.sum(counts, axis=0)
        is_cut = any(touches_edge(mask, box, grid) for mask in masks)
        if not is_cut and (overlap.all() or not needs_every_label):
            break
    with predictor.watch("refine"):
        mask = replace(first, data=np.zeros(first.data.shape, masks[0].dtype, order="F"))
        for phase, labels in zip(mask.phases, masks, strict=True):
            grid.orientation.to_network(phase)[grid.native_box(box)] = labels
    confidence = np.mean(overlap[found] / total[found]) if (found := overlap > 0).any() else 0
    return Prediction(mask, maps, float(confidence), warnings=[])


def _each_phase(
    predictor: Predictor, images: Sequence[NetworkImage], box: Box, maps: ProbabilityMaps | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The mask within `box`, on the scan's grid in (z, y, x) order, and its soft counts."""
    watch = predictor.watch

    def segment(phase: int) -> tuple[np.ndarray, np.ndarray]:
        decision = Decision(predictor.config, predictor.grid, box)
        for block in predictor.blocks(images[phase], box):
            with watch("refine"):
                decision.add(*block)
                if maps:
                    maps.add(phase, *block)
        with watch("refine"):
            return decision.mask(), decision.soft_counts

    threads = min(predictor.phases_at_once, len(images))
    if threads == 1:
        return list(map(segment, range(len(images))))
    with watch.shared_by(threads), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(segment, range(len(images))))
