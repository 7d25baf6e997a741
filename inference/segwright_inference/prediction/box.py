"""Find small structures first, so that only their box is segmented."""

from collections.abc import Sequence

import numpy as np

from segwright_inference.postprocessing.decision import decide
from segwright_inference.prediction.predictor import Predictor
from segwright_shared.geometry.bounds import Box, bounding_box
from segwright_shared.geometry.resampling import whole
from segwright_shared.models.preprocessing import Grid

SLICE_STRIDE = 3


def find_box(predictor: Predictor, phases: Sequence[Sequence[np.ndarray]]) -> Box:
    """One box for all phases, from every third slice of the first. It spans all slices.

    It is the whole image unless the card asks for a box and every label is found.
    """
    config, grid = predictor.config, predictor.grid
    everything, margin_mm = whole(grid.shape), config.refinement.box_margin_mm
    if margin_mm is None:
        return everything
    slices = slice((grid.shape[0] - 1) % SLICE_STRIDE // 2, None, SLICE_STRIDE)
    mask = decide(predictor.logits(phases[0], everything, slices), config)
    box = bounding_box(mask, np.ceil(margin_mm / grid.spacing_mm))
    if box is None or any(label.value not in mask[box] for label in config.scored_labels):
        return everything
    return (everything[0], *map(_widened, box[1:], predictor.multiple[1:], grid.shape[1:]))


def touches_edge(mask: np.ndarray, mask_box: Box, box: Box, grid: Grid) -> bool:
    """Whether a mask in `mask_box` of the scan's grid reaches an edge at which `box` cut it."""
    found = bounding_box(mask)
    if found is None:
        return box != whole(grid.shape)
    return any(
        0 < edge.start == outer.start + inner.start or outer.start + inner.stop == edge.stop < size
        for inner, outer, edge, size in zip(
            found, mask_box, grid.native_box(box), grid.native_shape, strict=True
        )
    )


def _widened(span: slice, multiple: int, size: int) -> slice:
    """Widen a span to the network's multiple, so that it is padded with image, not zeros."""
    length = min(-((span.start - span.stop) // multiple) * multiple, size)
    start = min(max((span.start + span.stop - length) // 2, 0), size - length)
    return slice(start, start + length)
