"""Frames sorted into stacks: a series may hold several, and a stack may span many series."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from hashlib import sha256
from typing import TypeVar

from segwright_shared.io.dicom.frames import Frame, Instance, Plane
from segwright_shared.io.dicom.pixels import read_pixels
from segwright_shared.io.dicom.stack import Stack

T = TypeVar("T")

WHOLE_CINE_SLICES = 5  # A series with fewer may be one breath-hold of a longer stack.
MAX_PLANES = 64  # How far back a matching plane is sought; a series of radial views has many.


def find_stacks(frames: Iterable[Frame]) -> list[Stack]:
    """The stacks within each series, without exact copies."""
    stacks = []
    for series in grouped(frames, lambda frame: frame.instance.series.uid):
        planes = _by_plane(series, lambda frame: frame.plane)
        parts = [part for plane in planes for part in _split(_without_copies(Stack.of(plane)))]
        parts.sort(
            key=lambda part: (-len(part.frames), part.first.weighting, part.first.acquisition)
        )
        stacks += [replace(part, part=n * (len(parts) > 1)) for n, part in enumerate(parts, 1)]
    return _in_order(stacks)


def join_stacks(stacks: Sequence[Stack]) -> list[Stack]:
    """Join the series that hold parallel slices of one cine, or one slice each of a volume."""
    joinable = [stack for stack in stacks if stack.phases > 1 or len(stack.slices) == 1]
    joined = [stack for stack in stacks if stack not in joinable]
    for alike in grouped(joinable, _kind):
        for parallel in _by_plane(alike, lambda stack: stack.first.plane):
            joined += _joined(parallel)
    return _in_order(joined)


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _in_order(stacks: list[Stack]) -> list[Stack]:
    return sorted(stacks, key=lambda stack: (stack.series[0].number.zfill(12), stack.part))


def _kind(stack: Stack) -> Hashable:
    series = stack.series[0]
    return (
        series.study_uid,
        series.patient,
        series.modality,
        stack.phases > 1,
        stack.first.weighting.image_type,
    )


def _joined(parallel: list[Stack]) -> list[Stack]:
    if len(parallel) == 1 or len({stack.series[0].uid for stack in parallel}) < len(parallel):
        return parallel
    union = Stack.of(frame for stack in parallel for frame in stack.frames)
    whole = [stack for stack in parallel if len(stack.slices) >= WHOLE_CINE_SLICES]
    overlaps = len(union.slices) < sum(len(stack.slices) for stack in parallel)
    if whole and overlaps:
        pieces = [stack for stack in parallel if stack not in whole]
        return whole + (_joined(pieces) if pieces else [])
    return parallel if len(union.slices) == 1 else [union]


def _by_plane(items: Iterable[T], plane_of: Callable[[T], Plane]) -> list[list[T]]:
    groups: list[list[T]] = []
    for equal in grouped(items, plane_of):
        plane = plane_of(equal[0])
        near = (group for group in groups[-MAX_PLANES:] if plane.matches(plane_of(group[0])))
        if (group := next(near, None)) is None:
            groups.append(equal)
        else:
            group += equal
    return groups


def _without_copies(stack: Stack) -> Stack:
    """Pixels are read only where nothing else tells two frames apart."""

    @cache
    def digests(instance: Instance) -> list[bytes]:
        return [sha256(pixels.tobytes()).digest() for pixels in read_pixels(instance)]

    def distinct(twins: list[Frame]) -> list[Frame]:
        if len(twins) == 1:
            return twins
        return [same[0] for same in grouped(twins, lambda f: digests(f.instance)[f.index])]

    def key(frame: Frame) -> Hashable:
        return frame.time, frame.weighting, frame.acquisition, frame.rescale

    slices = (grouped(phases, key) for phases in stack.slices)
    return Stack([[frame for twins in groups for frame in distinct(twins)] for groups in slices])


def _split(stack: Stack) -> list[Stack]:
    """Separate echoes, phase maps and repeated acquisitions, where each part has every slice."""
    for key in (lambda frame: frame.weighting, lambda frame: frame.acquisition):
        groups = grouped(stack.frames, key)
        if len(groups) == 1 or len(groups) > len(stack.slices[0]):
            continue
        parts = [Stack.of(group) for group in groups]
        is_one_per_phase = len(parts) == stack.phases > 2 and all(p.phases == 1 for p in parts)
        if not is_one_per_phase and all(len(part.slices) == len(stack.slices) for part in parts):
            return [piece for part in parts for piece in _split(part)]
    return [stack]
