"""Arithmetic on boxes, which are tuples of slices with a start and a stop."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from segwright_shared.geometry.bounds import Box


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in box)


def intersection(box: Box, other: Box) -> Box | None:
    pairs = zip(box, other, strict=True)
    shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
    return shared if min(shape_of(shared)) > 0 else None


def grown(box: Box, margin: ArrayLike, within: Box) -> Box:
    margins = np.broadcast_to(margin, len(box)).astype(int).tolist()
    return tuple(
        slice(max(span.start - extra, limit.start), min(span.stop + extra, limit.stop))
        for span, extra, limit in zip(box, margins, within, strict=True)
    )


def relative(box: Box, outer: Box) -> Box:
    """Where `box` lies in an array that holds `outer`."""
    pairs = zip(box, outer, strict=True)
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)


def absolute(box: Box, outer: Box) -> Box:
    """The inverse of `relative`."""
    pairs = zip(box, outer, strict=True)
    return tuple(slice(a.start + b.start, a.stop + b.start) for a, b in pairs)


def slabs(box: Box, voxels: float, least_planes: int = 1) -> Iterator[Box]:
    """The box cut along its first axis, into parts of at most `voxels` where planes allow."""
    along, *plane = box
    step = max(int(voxels / math.prod(shape_of(box)[1:])), least_planes)
    for start in range(along.start, along.stop, step):
        yield (slice(start, min(start + step, along.stop)), *plane)
