"""Where the patches go, and how much each counts: worked out one axis at a time."""

import math
from typing import NamedTuple

import numpy as np

from segwright_inference.runtimes.resources import memory_bytes
from segwright_shared.models.architecture import Shape
from segwright_shared.models.inference_config import Patching

PAPER_VOXELS = 2e6
PAPER_DEPTH, PAPER_DEPTH_PADDING = 100, 8


class Tile(NamedTuple):
    """A patch along one axis: `size` voxels, of which `in_patch` are the image's `in_image`.

    The rest are zeros. At each voxel of the image, the tiles' `weights` sum to one.
    """

    size: int
    in_patch: slice
    in_image: slice
    weights: np.ndarray


def plan(shape: tuple[int, ...], patching: Patching, multiple: Shape) -> list[list[Tile]]:
    """The tiles along z, y and x. The patches are every combination of them."""
    if patching.paper_rule:
        spans = _paper_spans(shape)
    else:
        spans = list(map(_spans, shape, patching.window, patching.overlap, multiple))
    return list(map(_tiles, shape, spans, multiple))


def fit_window(patching: Patching, multiple: Shape, bytes_per_voxel: float) -> Patching:
    """Halve the window until a patch needs at most half of the memory that is available.

    An axis with no overlap goes first, since splitting it changes nothing; then the longest.
    """
    voxels = memory_bytes() / 2 / bytes_per_voxel
    window = list(patching.window)
    while math.prod(window) > voxels:
        halved = [_round_up(math.ceil(w / 2), m) for w, m in zip(window, multiple, strict=True)]
        axes = [axis for axis in range(3) if halved[axis] < window[axis]]
        if not axes:
            break
        axis = max(axes, key=lambda axis: (patching.overlap[axis] == 0, window[axis]))
        window[axis] = halved[axis]
    return patching.replace(window=window)


def _spans(length: int, window: int, overlap: int, multiple: int) -> list[range]:
    """The fewest patches that fit the window and give the overlap, each as small as it can be."""
    window = max(window - window % multiple, multiple)
    if length <= window:
        return [range(length)]
    overlap = min(overlap, window // 2)
    count = math.ceil((length - overlap) / (window - overlap))
    size = _round_up(math.ceil((length - overlap) / count) + overlap, multiple)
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


def _tiles(length: int, spans: list[range], multiple: int) -> list[Tile]:
    """Each span's weight rises and falls linearly where it overlaps its neighbours."""
    ramps = np.zeros((len(spans), length))
    centres = np.arange(length) + 0.5
    for ramp, span, before, after in zip(
        ramps, spans, [None, *spans[:-1]], [*spans[1:], None], strict=True
    ):
        rise = (centres - span.start) / max(before.stop - span.start, 0.5) if before else 1
        fall = (span.stop - centres) / max(span.stop - after.start, 0.5) if after else 1
        ramp[:] = np.clip(np.minimum(rise, fall), 0, 1)
    weights = (ramps / ramps.sum(axis=0)).astype(np.float32)
    tiles = []
    for span, row in zip(spans, weights, strict=True):
        in_image = slice(max(span.start, 0), min(span.stop, length))
        in_patch = slice(in_image.start - span.start, in_image.stop - span.start)
        tiles.append(Tile(_round_up(len(span), multiple), in_patch, in_image, row[in_image]))
    return tiles


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
