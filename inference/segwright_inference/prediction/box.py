"""The boxes that may be segmented in place of the whole image, and whether one was enough."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from segwright_inference.postprocessing.decision import Decision
from segwright_inference.prediction.image import NetworkImage
from segwright_inference.prediction.predictor import Predictor
from segwright_inference.prediction.tiling import round_up
from segwright_shared.geometry.bounds import Box, bounding_box
from segwright_shared.geometry.boxes import absolute, grown, intersection, shape_of
from segwright_shared.geometry.resampling import whole
from segwright_shared.models.preprocessing import Grid

SLICE_STRIDE = 3
CONTEXT = 8
"""Voxels that a 3D network still sees around a body, or around the margin of what it found."""
DOUBT = math.log(20)
"""A coarse look also takes in any label that is a twentieth as likely as the background."""


def boxes_to_try(
    predictor: Predictor, image: NetworkImage, is_cine: bool
) -> Iterator[tuple[Box, bool]]:
    """Smallest first, each with whether the network chose it. `image` is the first phase."""
    config, everything = predictor.config, whole(predictor.grid.shape)
    is_flat, margin_mm = config.architecture.dimensions == 2, config.refinement.box_margin_mm
    multiple = config.architecture.multiple
    with predictor.watch("preprocess"):
        keeps_air = is_flat or is_cine or config.architecture.is_recurrent
        body = everything if keeps_air else _body(image, multiple)
    if margin_mm is not None:
        found = _on_some_slices(predictor, image) if is_flat else _coarsely(predictor, image, body)
        if found:
            found = grown(found, np.ceil(margin_mm / predictor.grid.spacing_mm), everything)
            if is_flat:
                box = tuple(map(_widened, found, multiple, predictor.grid.shape, strict=True))
            else:
                box = _with_context(found, multiple, body)
            if math.prod(shape_of(box)) < math.prod(shape_of(body)):
                yield box, True
    if body != everything:
        yield body, False
    yield everything, False


def touches_edge(mask: np.ndarray, box: Box, grid: Grid) -> bool:
    """Whether a mask over `box` reaches an edge at which the box cut the image, or is empty."""
    found, edges = bounding_box(mask), grid.native_box(box)
    if found is None:
        return box != whole(grid.shape)
    return any(
        0 < edge.start == span.start or span.stop == edge.stop < size
        for span, edge, size in zip(absolute(found, edges), edges, grid.native_shape, strict=True)
    )


def _body(image: NetworkImage, multiple: tuple[int, ...]) -> Box:
    everything = whole(image.grid.shape)
    return _with_context(image.occupied_box() or everything, multiple, everything)


def _with_context(box: Box, multiple: tuple[int, ...], within: Box) -> Box:
    """It starts at multiples, so that the network pools the same voxels as in the whole image."""
    return tuple(
        slice(span.start - span.start % step, min(round_up(span.stop, step), limit.stop))
        for span, step, limit in zip(grown(box, CONTEXT, within), multiple, within, strict=True)
    )


def _on_some_slices(predictor: Predictor, image: NetworkImage) -> Box | None:
    """From every third slice, if every label is found there. It spans all slices."""
    config, everything = predictor.config, whole(predictor.grid.shape)
    slices = range(everything[0].stop)[(everything[0].stop - 1) % SLICE_STRIDE // 2 :: SLICE_STRIDE]
    shape = (len(slices), *predictor.grid.shape[1:])
    with predictor.watch("preprocess"):
        read = image.reader(everything)

    def read_some(box: Box) -> np.ndarray:
        some = slices[box[0]]
        return read((slice(some[0], some[-1] + 1), *box[1:]))[:, :, ::SLICE_STRIDE]

    decision = Decision(
        config, replace(predictor.grid, native_shape=shape, shape=shape), whole(shape)
    )
    for block in predictor.raw_blocks(read_some, shape, predictor.runner):
        decision.add(*block)
    mask = decision.mask()
    box = bounding_box(mask)
    if box is None or any(label.value not in mask[box] for label in config.scored_labels):
        return None
    return (everything[0], *box[1:])


def _coarsely(predictor: Predictor, image: NetworkImage, body: Box) -> Box | None:
    """From the body at a coarse spacing. Nothing is dropped: a second kidney widens the box."""
    grid = predictor.grid
    shape = tuple(max(round(size / predictor.config.coarse_factor), 1) for size in grid.shape)
    to_fine = replace(grid, native_shape=grid.shape, shape=shape)
    box = to_fine.covering_box(body)
    with predictor.watch("preprocess"):
        read = NetworkImage(image.images, replace(grid, shape=shape), image.settings).reader(box)
    possible = np.zeros(shape_of(box), bool)
    for logits, _, core in predictor.raw_blocks(read, shape_of(box), predictor.runner):
        possible[core] = logits[1:].max(axis=0) > logits[0] - DOUBT
    found = bounding_box(possible)
    return found and intersection(to_fine.native_box(absolute(found, box)), body)


def _widened(span: slice, multiple: int, size: int) -> slice:
    """Widen a span to the network's multiple, so that it is padded with image, not zeros."""
    length = min(round_up(span.stop - span.start, multiple), size)
    start = min(max((span.start + span.stop - length) // 2, 0), size - length)
    return slice(start, start + length)
