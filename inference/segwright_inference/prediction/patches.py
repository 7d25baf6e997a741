"""A network applied to an image of any size, in overlapping patches that are blended linearly.

The logits are handed on in blocks as soon as no later patch touches them, so a large image's are
never held whole.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from segwright_inference.prediction.tiling import Tile
from segwright_inference.runtimes.onnx_runtime import Runner
from segwright_shared.errors import SegwrightError
from segwright_shared.geometry.bounds import Box
from segwright_shared.geometry.boxes import grown, intersection, relative, shape_of, slabs
from segwright_shared.geometry.resampling import whole

Reader = Callable[[Box], np.ndarray]
"""A box of an image, as (..., z, y, x). It may be a strided view."""
Place = tuple[int, ...]
"""The number of a patch's tile along each axis."""


class Block(NamedTuple):
    """Logits (classes, z, y, x) over `box`, which is `core` and a halo. Cores tile the image."""

    logits: np.ndarray
    box: Box
    core: Box


class Piece(NamedTuple):
    """Part of one patch's logits."""

    logits: np.ndarray
    box: Box
    tiles: Sequence[Tile]


def predict_blocks(
    runner: Runner,
    read: Reader,
    axes: Sequence[Sequence[Tile]],
    block_voxels: float,
    halo: Sequence[int] = (0, 0, 0),
) -> Iterator[Block]:
    """Run the patches that `plan` gave. An image of up to `block_voxels` is one block."""
    image = whole([tiles[-1].kept.stop for tiles in axes])
    is_small = math.prod(shape_of(image)) <= block_voxels
    cores = [_cores(tiles, reach, is_small) for tiles, reach in zip(axes, halo, strict=True)]
    waiting: dict[Place, list[Piece]] = defaultdict(list)

    def core_at(place: Place) -> Box:
        return tuple(along[n] for along, n in zip(cores, place, strict=True))

    def share_out(patch: Piece, place: Place) -> None:
        """What a later block needs is copied, so that the rest of the patch can be freed."""
        touched = (
            [n for n, core in along.items() if n >= first and core.start - reach < kept.stop]
            for along, first, reach, kept in zip(cores, place, halo, patch.box, strict=True)
        )
        for last in itertools.product(*touched):
            if part := intersection(grown(core_at(last), halo, image), patch.box):
                logits = patch.logits[:, *relative(part, patch.box)]
                logits = logits if is_small or last == place else logits.copy()
                waiting[last].append(Piece(logits, part, patch.tiles))

    for place in itertools.product(*(range(len(tiles)) for tiles in axes)):
        share_out(_run(runner, read, [a[n] for a, n in zip(axes, place, strict=True)]), place)
        if place in waiting:
            for slab in slabs(core_at(place), block_voxels, least_planes=2 * halo[0] + 1):
                box = grown(slab, halo, image)
                yield Block(_blended(waiting[place], box), box, slab)
            del waiting[place]


def _cores(tiles: Sequence[Tile], halo: int, is_small: bool) -> dict[int, slice]:
    """The cores along an axis, each under the number of the last tile that its halo touches."""
    stops = [0 if is_small else max(tile.kept.start - halo, 0) for tile in tiles[1:]]
    spans = itertools.pairwise([0, *stops, tiles[-1].kept.stop])
    return {n: slice(start, stop) for n, (start, stop) in enumerate(spans) if start < stop}


def _run(runner: Runner, read: Reader, tiles: Sequence[Tile]) -> Piece:
    """The network sees float32 (channels, z, y, x)."""
    frame = tuple(slice(tile.start, tile.start + tile.size) for tile in tiles)
    box, kept = tuple(tile.read for tile in tiles), tuple(tile.kept for tile in tiles)
    patch = part = read(box)
    if box != frame:
        patch = np.zeros(part.shape[:-3] + shape_of(frame), np.float32)
        z, y, x = relative(box, frame)
        patch[..., z, y, x] = part
    logits = runner(np.ascontiguousarray(patch, np.float32).reshape(-1, *shape_of(frame)))
    if not (math.isfinite(logits.min()) and math.isfinite(logits.max())):
        raise SegwrightError(
            "The network gave NaN or infinite values, so there is no result. "
            "The model is damaged, or the image is far from any that it was trained on."
        )
    return Piece(logits.astype(np.float32, copy=False)[:, *relative(kept, frame)], kept, tiles)


def _blended(pieces: Sequence[Piece], box: Box) -> np.ndarray:
    parts = [(piece, part) for piece in pieces if (part := intersection(piece.box, box))]
    if len(parts) == 1:
        logits = parts[0][0].logits[:, *relative(box, parts[0][0].box)]
        return logits if box == pieces[0].box else logits.copy()  # A view would hold the patch.
    blended = np.zeros((len(pieces[0].logits), *shape_of(box)), np.float32)
    for piece, part in parts:
        z, y, x = (tile.weights[span] for tile, span in zip(piece.tiles, part, strict=True))
        weights = z[:, None, None] * np.outer(y, x)
        targets, sources = (
            blended[:, *relative(part, box)],
            piece.logits[:, *relative(part, piece.box)],
        )
        for target, source in zip(targets, sources, strict=True):  # One class fits in the cache.
            target += weights * source
    return blended
