"""Between a slice's pixels and their outlines. Points are (n, 2) indices of the slice."""

from collections.abc import Iterator, Sequence

import numpy as np

from segwright_shared.geometry.bounds import bounding_box

ON_CENTRE_PIXELS = 0.02
EDGE_LEVEL = 0.51
"""An outline runs just within its pixels' edge, so that a reader who rounds it gets them too."""


def inside(polygons: Sequence[np.ndarray], size: Sequence[int] | np.ndarray) -> np.ndarray:
    """(2, n) pixels whose centres lie within an odd number of the polygons, which leaves holes.

    Programs that trace a mask often join the centres of its outer pixels. Those then count too.
    """
    starts = np.vstack(polygons)
    ends = np.vstack([np.roll(polygon, -1, axis=0) for polygon in polygons])
    is_traced = np.abs(starts - starts.round()).max() < ON_CENTRE_PIXELS
    if is_traced:
        starts, ends = starts.round(), ends.round()
    low = np.floor(starts.min(axis=0)).clip(0, size).astype(int)
    high = np.ceil(starts.max(axis=0) + 1).clip(0, size).astype(int)
    starts, ends, (width, height) = starts - low, ends - low, high - low
    first, last = np.sort(np.ceil([starts[:, 1], ends[:, 1]]).clip(0, height).astype(int), axis=0)
    edge, step = _each_step(last - first)
    rows, (across, along) = first[edge] + step, (ends - starts)[edge].T
    crossings = starts[edge, 0] + (rows - starts[edge, 1]) * across / along
    flips = np.zeros((width + 1, height), np.uint8)
    np.bitwise_xor.at(flips, (np.ceil(crossings).clip(0, width).astype(int), rows), 1)
    filled = np.bitwise_xor.accumulate(flips[:-1], axis=0)
    if is_traced:
        counts = np.gcd(*(ends - starts).astype(int).T).clip(1)
        edge, step = _each_step(counts)
        on_edge = (starts[edge] + (ends - starts)[edge] * (step / counts[edge])[:, None]).round()
        on_edge = on_edge[((on_edge >= 0) & (on_edge < (width, height))).all(axis=1)]
        filled[tuple(on_edge.astype(int).T)] = 1
    return np.array(np.nonzero(filled)) + low[:, None]


def outlines(pixels: np.ndarray) -> Iterator[np.ndarray]:
    """A polygon for each part. A cut of no width joins it to each of its holes, as in a keyhole."""
    from contourpy import FillType, contour_generator

    if (box := bounding_box(pixels)) is None:
        return
    corner = np.array([side.start for side in box]) - 1
    tracer = contour_generator(z=np.pad(pixels[box], 1).T, fill_type=FillType.OuterOffset)
    for points, offsets in zip(*tracer.filled(EDGE_LEVEL, 2), strict=True):
        assert points is not None and offsets is not None
        polygon, *holes = (_corners(ring[:-1] + corner) for ring in np.split(points, offsets[1:-1]))
        for hole in sorted(holes, key=lambda hole: hole[:, 0].min()):
            hole = np.roll(hole, -hole[:, 0].argmin(), axis=0)
            cut = np.linalg.norm(polygon - hole[0], axis=1).argmin()
            polygon = np.vstack([polygon[: cut + 1], hole, hole[:1], polygon[cut:]])
        yield polygon


def _corners(ring: np.ndarray) -> np.ndarray:
    before, after = ring - np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0) - ring
    return ring[np.abs(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]) > 1e-9]


def _each_step(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index as often as its count says, and which of those times it is."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
