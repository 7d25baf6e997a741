"""Where the patches go, and how much each counts: worked out one axis at a time."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from segwright_shared.models.architecture import Shape
from segwright_shared.models.inference_config import Patching

PAPER_VOXELS = 2e6
PAPER_DEPTH, PAPER_DEPTH_PADDING = 100, 8


class Tile(NamedTuple):
    """A patch along one axis: `size` voxels from the image's `start`, padded with zeros.

    It holds the image's `read`, and counts over its `kept`. `weights` has a value for each voxel
    of the image, and the tiles' values sum to one.
    """

    start: int
    size: int
    read: slice
    kept: slice
    weights: np.ndarray


def plan(
    shape: tuple[int, ...], patching: Patching, multiple: Shape, waiting_voxels: float = math.inf
) -> list[list[Tile]]:
    """The tiles along z, y and x. The patches are every combination of them, with x fastest.

    Where patches are blended, the earlier waits for the later. If more than `waiting_voxels`
    would be waiting at once, only the middle of each overlap is blended.
    """
    if patching.paper_rule:
        spans = _paper_spans(shape)
    else:
        spans = list(map(_spans, shape, patching.window, patching.overlap, multiple, strict=True))
    sizes = [len(along[0]) for along in spans]
    seams = (math.prod([*sizes[:a], *shape[a + 1 :]]) for a in range(3) if len(spans[a]) > 1)
    widest_blend = int(min(waiting_voxels / (sum(seams) or 1), max(sizes)))
    return [_tiles(*axis, widest_blend) for axis in zip(shape, spans, multiple, strict=True)]


def fit_window(patching: Patching, multiple: Shape, voxels: float) -> Patching:
    """Shrink the window until it has at most `voxels`, or can be no smaller.

    An axis with no overlap goes first, since splitting it changes nothing; then the longest.
    """
    window = list(patching.window)
    while math.prod(window) > voxels and (axes := [a for a in range(3) if window[a] > multiple[a]]):
        axis = max(axes, key=lambda axis: (patching.overlap[axis] == 0, window[axis]))
        window[axis] = round_up(window[axis], multiple[axis]) - multiple[axis]
    return patching.replace(window=window)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _spans(length: int, window: int, overlap: int, multiple: int) -> list[range]:
    """The fewest patches that fit the window and give the overlap, each as small as it can be."""
    window = max(window - window % multiple, multiple)
    if length <= window:
        return [range(length)]
    overlap = min(overlap, window // 2)
    count = math.ceil((length - overlap) / (window - overlap))
    size = round_up(math.ceil((length - overlap) / count) + overlap, multiple)
    if overlap == 0:
        return [range(start, min(start + size, length)) for start in range(0, length, size)]
    starts = (index * (length - size) // (count - 1) for index in range(count))
    return [range(start, start + size) for start in starts]


def _paper_spans(shape: tuple[int, ...]) -> list[list[range]]:
    """Andermatt et al.'s rule: as deep as the volume if it is thin, and square in the plane."""
    if shape[0] + 2 * PAPER_DEPTH_PADDING < PAPER_DEPTH:
        along_z = [range(-PAPER_DEPTH_PADDING, shape[0] + PAPER_DEPTH_PADDING)]
        side = math.sqrt(PAPER_VOXELS / len(along_z[0]))
    else:
        along_z = _half_overlapping(shape[0], PAPER_DEPTH)
        side = math.sqrt(PAPER_VOXELS / PAPER_DEPTH)
    return [along_z, *(_half_overlapping(length, side) for length in shape[1:])]


def _half_overlapping(length: int, window: float) -> list[range]:
    """Patches that overlap by half, and reach that far past both ends."""
    steps = math.ceil(length / (window // 2))
    half = math.ceil(length / steps)
    return [range(centre - half, centre + half) for centre in range(0, steps * half + 1, half)]


def _tiles(length: int, spans: list[range], multiple: int, widest_blend: int) -> list[Tile]:
    """Each span's weight rises and falls linearly where it is blended with its neighbours."""
    excesses = [max(a.stop - b.start - widest_blend, 0) for a, b in itertools.pairwise(spans)]
    kept = [
        range(span.start + before // 2, span.stop - (after + 1) // 2)
        for span, before, after in zip(spans, [0, *excesses], [*excesses, 0], strict=True)
    ]
    ramps = np.zeros((len(kept), length))
    centres = np.arange(length) + 0.5
    for ramp, span, before, after in zip(
        ramps, kept, [None, *kept[:-1]], [*kept[1:], None], strict=True
    ):
        rise = (centres - span.start) / max(before.stop - span.start, 0.5) if before else 1
        fall = (span.stop - centres) / max(span.stop - after.start, 0.5) if after else 1
        ramp[:] = np.clip(np.minimum(rise, fall), 0, 1)
    weights = (ramps / ramps.sum(axis=0)).astype(np.float32)

    def inside(span: range) -> slice:
        return slice(max(span.start, 0), min(span.stop, length))

    # Even a short last span is padded to the one size: a GPU plans anew when shapes alternate.
    return [
        Tile(span.start, round_up(len(spans[0]), multiple), inside(span), inside(own), row)
        for span, own, row in zip(spans, kept, weights, strict=True)
    ]
