"""From a study to its mask."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segwright_inference.outputs.formats import FORMATS, check_formats
from segwright_inference.postprocessing.decision import decide, soft_counts, softmax
from segwright_inference.prediction.box import find_box, touches_edge
from segwright_inference.prediction.predictor import Predictor
from segwright_inference.runtimes.loading import load_runner
from segwright_inference.runtimes.onnx_runtime import Runner
from segwright_inference.segmentation import Segmentation
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.geometry.bounds import Box
from segwright_shared.geometry.resampling import whole
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.inputs import Input, read_study
from segwright_shared.io.study import Study
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.registry import PublishedModel


class PhaseResult(NamedTuple):
    """One phase's result within `box` of the scan's own grid, in (z, y, x) order."""

    box: Box
    mask: np.ndarray
    probabilities: np.ndarray | None
    soft_counts: np.ndarray


class Prediction(NamedTuple):
    """`mask` and `probabilities` are as in `Segmentation`."""

    mask: Volume
    probabilities: np.ndarray | None
    confidence: float
    """The mean Dice that the network's own probabilities expect, over the labels that it found."""


def segment_files(
    inputs: Sequence[Input],
    model: PublishedModel,
    *,
    series: Sequence[str] = (),
    crf: bool | None = None,
    formats: Collection[str] = (),
) -> Segmentation:
    """`crf` overrides the card's choice. `formats` are those that the caller will write."""
    config, watch = model.card.method, Stopwatch()
    if crf is not None:
        config = config.replace(refinement=config.refinement.replace(use_crf=crf))
    with watch("read"):
        study = read_study(inputs, config.preprocessing.channels, series)
    check_formats(formats, study.is_dicom)
    with watch("load"):
        runner = load_runner(model)
    probabilities = any(FORMATS[name].needs_probabilities for name in formats)
    mask, maps, confidence = segment_study(study, config, runner, watch, probabilities)
    return Segmentation(model.card, study, mask, maps, confidence, seconds=watch.seconds)


def segment_study(
    study: Study,
    config: InferenceConfig,
    runner: Runner,
    watch: Stopwatch,
    probabilities: bool = False,
) -> Prediction:
    """The mask on the first channel's grid and, if asked for, the probability of each class."""
    predictor = Predictor(study.channels[0], config, runner, watch)
    grid = predictor.grid
    phases = list(zip(*(channel.phases for channel in study.channels), strict=True))

    def segment(images: Sequence[np.ndarray], box: Box) -> PhaseResult:
        logits = predictor.logits(images, box)
        with watch("refine"):
            logits, box = (logits, box) if probabilities else predictor.trimmed(logits, box)
            counts = soft_counts(logits)
            logits = grid.to_native(logits, box)
            mask = decide(logits, config)
            return PhaseResult(
                grid.native_box(box), mask, softmax(logits) if probabilities else None, counts
            )

    box = find_box(predictor, phases)
    results = [segment(images, box) for images in phases]
    if any(touches_edge(result.mask, result.box, box, grid) for result in results):
        results = [segment(images, whole(grid.shape)) for images in phases]
    with watch("refine"):
        overlap, total = np.sum([result.soft_counts for result in results], axis=0)
        confidence = np.mean(overlap[found] / total[found]) if (found := overlap > 0).any() else 0
        return Prediction(
            *_on_callers_grid(results, study.channels[0], predictor), float(confidence)
        )


def _on_callers_grid(
    results: list[PhaseResult], image: Volume, predictor: Predictor
) -> tuple[Volume, np.ndarray | None]:
    to_network = predictor.grid.orientation.to_network
    mask = replace(image, data=np.zeros(image.data.shape, np.uint8, order="F"))
    for phase, result in zip(mask.phases, results, strict=True):
        to_network(phase)[result.box] = result.mask
    if results[0].probabilities is None:
        return mask, None
    classes = len(results[0].probabilities)
    maps = np.zeros((*image.shape, len(results), classes), np.float32, order="F")
    maps[..., 0] = 1
    for phase, result in zip(np.moveaxis(maps, (3, 4), (0, 1)), results, strict=True):
        to_network(phase)[:, *result.box] = result.probabilities
    return mask, maps if image.is_cine else maps[:, :, :, 0]
