"""From a study to its mask."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segwright_inference.box import find_box, touches_edge
from segwright_inference.decision import decide, softmax
from segwright_inference.outputs import check_formats
from segwright_inference.predictor import Predictor
from segwright_inference.result import Segmentation
from segwright_inference.runtime import Network, load_network
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.bounds import Box
from segwright_shared.card import Method
from segwright_shared.inputs import Input, read_study
from segwright_shared.models import PublishedModel
from segwright_shared.resampling import whole
from segwright_shared.volume import Study, Volume


class Region(NamedTuple):
    """One phase's result within `box` of the scan's own grid, in (z, y, x) order."""

    box: Box
    mask: np.ndarray
    probabilities: np.ndarray | None


def segment_files(
    inputs: Sequence[Input],
    model: PublishedModel,
    *,
    series: Sequence[str] = (),
    crf: bool | None = None,
    formats: Collection[str] = (),
) -> Segmentation:
    """`crf` overrides the card's choice. `formats` are those that the caller will write."""
    method, watch = model.card.method, Stopwatch()
    if crf is not None:
        method = method.but(refinement=method.refinement.but(use_crf=crf))
    with watch("read"):
        study = read_study(inputs, method.preprocessing.channels, series)
    check_formats(formats, study)
    with watch("load"):
        network = load_network(model)
    mask, maps = segment_study(study, method, network, watch, "probabilities" in formats)
    return Segmentation(model.card, study, mask, maps, seconds=watch.seconds)


def segment_study(
    study: Study, method: Method, network: Network, watch: Stopwatch, probabilities: bool = False
) -> tuple[Volume, np.ndarray | None]:
    """The mask on the first channel's grid and, if asked for, the probability of each class."""
    predictor = Predictor(study.channels[0], method, network, watch)
    grid = predictor.grid
    phases = list(zip(*(channel.phases for channel in study.channels), strict=True))

    def segment(images: Sequence[np.ndarray], box: Box) -> Region:
        logits = predictor.logits(images, box)
        with watch("refine"):
            logits, box = (logits, box) if probabilities else predictor.trimmed(logits, box)
            logits = grid.to_native(logits, box)
            mask = decide(logits, method)
            return Region(grid.native_box(box), mask, softmax(logits) if probabilities else None)

    box = find_box(predictor, phases)
    regions = [segment(images, box) for images in phases]
    if any(touches_edge(region.mask, region.box, box, grid) for region in regions):
        regions = [segment(images, whole(grid.shape)) for images in phases]
    with watch("refine"):
        return _on_callers_grid(regions, study.channels[0], predictor)


def _on_callers_grid(
    regions: list[Region], image: Volume, predictor: Predictor
) -> tuple[Volume, np.ndarray | None]:
    to_network = predictor.grid.orientation.to_network
    mask = replace(image, data=np.zeros(image.data.shape, np.uint8, order="F"))
    for phase, region in zip(mask.phases, regions, strict=True):
        to_network(phase)[region.box] = region.mask
    if regions[0].probabilities is None:
        return mask, None
    classes = len(regions[0].probabilities)
    maps = np.zeros((*image.shape, len(regions), classes), np.float32, order="F")
    maps[..., 0] = 1
    for phase, region in zip(np.moveaxis(maps, (3, 4), (0, 1)), regions, strict=True):
        to_network(phase)[:, *region.box] = region.probabilities
    return mask, maps if image.is_cine else maps[:, :, :, 0]
