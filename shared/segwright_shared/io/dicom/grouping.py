"""Frames sorted into stacks: a series may hold several."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cache
from hashlib import sha256

from segwright_shared.io.dicom.frames import Frame, Instance, Plane
from segwright_shared.io.dicom.pixels import read_pixels
from segwright_shared.io.dicom.stack import Stack

LEAST_UNTIMED_PHASES = 5  # Fewer MR images of one slice, with no times, may be repeats.
MAX_PLANES = 64  # How far back a matching plane is sought; a series of radial views has many.


def find_stacks(frames: Iterable[Frame]) -> list[Stack]:
    """The stacks within each series, without exact copies."""
    stacks = []
    for series in grouped(_reunited(list(frames)), lambda frame: frame.instance.series.uid):
        planes = (_without_copies(Stack.of(plane)) for plane in by_plane(series, lambda f: f.plane))
        parts = [part for plane in planes for part in _split(_timed(plane))]
        parts.sort(
            key=lambda part: (-len(part.frames), part.first.weighting, part.first.acquisition)
        )
        stacks += [replace(part, part=n * (len(parts) > 1)) for n, part in enumerate(parts, 1)]
    return in_order(stacks)


def grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def in_order(stacks: list[Stack]) -> list[Stack]:
    return sorted(stacks, key=lambda stack: (stack.series[0].number.zfill(12), stack.part))


def by_plane[T](items: Iterable[T], plane_of: Callable[[T], Plane]) -> list[list[T]]:
    groups: list[list[T]] = []
    for equal in grouped(items, plane_of):
        plane = plane_of(equal[0])
        near = (group for group in groups[-MAX_PLANES:] if plane.matches(plane_of(group[0])))
        if (group := next(near, None)) is None:
            groups.append(equal)
        else:
            group += equal
    return groups


def _reunited(frames: list[Frame]) -> list[Frame]:
    """Where an anonymiser gave each image its own series UID, the series number groups them."""
    sizes = Counter(frame.instance.series.uid for frame in frames)
    studies = Counter(frame.instance.series.study_uid for frame in frames)

    def alike(frame: Frame) -> Hashable:
        series = frame.instance.series
        study = series.study_uid if studies[series.study_uid] > 1 else ""
        return study, series.patient, series.modality, series.number, series.words

    reunited = [frame for frame in frames if sizes[frame.instance.series.uid] > 1]
    for group in grouped((f for f in frames if sizes[f.instance.series.uid] == 1), alike):
        series = min((frame.instance.series for frame in group), key=lambda series: series.uid)
        reunited += [replace(f, instance=replace(f.instance, series=series)) for f in group]
    return reunited


def _timed(stack: Stack) -> Stack:
    """Some anonymisers remove a cine's trigger times, which leaves only the order of its images."""

    def key(frame: Frame) -> Hashable:
        acquisition = 0 if frame.declared_phases > 1 else frame.acquisition
        return frame.time, frame.weighting, acquisition

    def timed(frames: list[Frame]) -> list[Frame]:
        first = frames[0]
        is_cine = first.declared_phases > 1 or (
            first.instance.series.modality == "MR" and len(frames) >= LEAST_UNTIMED_PHASES
        )
        if not is_cine or len(frames) <= 2:
            return frames
        return [replace(f, time=(*f.time, f.number, f.index)) for f in frames]

    slices = ([f for same in grouped(phases, key) for f in timed(same)] for phases in stack.slices)
    return Stack([sorted(phases, key=lambda frame: frame.time) for phases in slices])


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
