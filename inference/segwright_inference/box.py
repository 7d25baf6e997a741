"""Find small structures first, so that only their box is segmented."""

from collections.abc import Sequence

import numpy as np

from segwright_inference.decision import decide
from segwright_inference.predictor import Predictor
from segwright_shared.bounds import Box, bounding_box
from segwright_shared.preprocessing import Grid
from segwright_shared.resampling import whole

SLICE_STRIDE = 3


def find_box(predictor: Predictor, phases: Sequence[Sequence[np.ndarray]]) -> Box:
    """One box for all phases, from every third slice of the first. It spans all slices.

    It is the whole image unless the card asks for a box and every label is found.
    """
    method, grid = predictor.method, predictor.grid
    everything, margin_mm = whole(grid.shape), method.refinement.box_margin_mm
    if margin_mm is None:
        return everything
    slices = slice((grid.shape[0] - 1) % SLICE_STRIDE // 2, None, SLICE_STRIDE)
    mask = decide(predictor.logits(phases[0], everything, slices), method)
    box = bounding_box(mask, np.ceil(margin_mm / grid.spacing_mm))
    if box is None or any(label.value not in mask[box] for label in method.scored_labels):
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
    """Fill what the network would pad with zeros with more of the image instead."""
    length = min(-((span.start - span.stop) // multiple) * multiple, size)
    start = min(max((span.start + span.stop - length) // 2, 0), size - length)
    return slice(start, start + length)
