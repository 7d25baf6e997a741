"""Parallel cines joined into one stack, in which the later scan of a slice replaces the earlier."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from segwright_shared.io.dicom.cine.beats import Scan, is_whole, scans_of, usual_phases
from segwright_shared.io.dicom.cine.sequences import is_cine, is_same_sequence
from segwright_shared.io.dicom.grid import common_frame, depths_mm
from segwright_shared.io.dicom.grouping import grouped
from segwright_shared.io.dicom.stack import Replacement, Stack

PARALLEL_DEGREES = 6
SAME_PLACE_SLICES = 0.55
REPEAT_SHARE = 0.75  # Two cines of the same places, and of this share of all, are two stacks.
STRAY_SLICES, STRAY_DISTANCE_SLICES = 2, 3.5  # So few, so far off, show a valve or a vessel.
MOST_PIECES = 200  # Joining compares every pair.


class Slice(NamedTuple):
    """A scan, the stack of one series that it came in, and its place along the normal."""

    scan: Scan
    piece: Stack
    depth_mm: float


def join_cines(pieces: Sequence[Stack], *, is_chosen: bool, cited: Collection[str]) -> list[Stack]:
    """`pieces` are stacks with phases, of one study. See `join_stacks` for the rest."""
    if len(pieces) > MOST_PIECES:
        return list(pieces)
    stacks = []
    for alike in grouped(pieces, lambda piece: (is_cine(piece), piece.first.is_phase_map)):
        groups: list[list[Stack]] = []
        for piece in sorted(alike, key=lambda piece: -len(piece.slices)):
            for group in groups:
                is_parallel = piece.first.plane.degrees_to(group[0].first.plane) < PARALLEL_DEGREES
                if is_parallel and (is_chosen or is_same_sequence(piece, group[0])):
                    group.append(piece)
                    break
            else:
                groups.append([piece])
        stacks += [stack for group in groups for stack in _joined(group, cited)]
    return stacks


def _joined(pieces: list[Stack], cited: Collection[str]) -> list[Stack]:
    phases = usual_phases(frames for piece in pieces for frames in piece.slices)
    found = [
        (scan, piece)
        for piece in pieces
        for frames in piece.slices
        for scan in scans_of(frames, phases)
    ]
    if len(pieces) == 1 and len(found) == len(pieces[0].slices):
        return pieces
    firsts = [scan[0] for scan, _ in found]
    depths = depths_mm(firsts, common_frame(firsts))
    slices = [Slice(*each, depth) for each, depth in zip(found, depths, strict=True)]
    pitch_mm = _pitch_mm(slices)
    kept, replaced = _latest(slices, pitch_mm, cited)
    if apart := _repeats(slices, len(kept), pitch_mm) or _strays(kept, pitch_mm):
        rest = [piece for piece in pieces if piece not in apart]
        groups = [*([piece] for piece in apart), *([rest] if rest else [])]
        return [stack for group in groups for stack in _joined(group, cited)]
    return [Stack([each.scan for each in kept], pieces[0].part * (len(pieces) == 1), replaced)]


def _pitch_mm(slices: list[Slice]) -> float:
    """The usual distance between slices, with rescans of one place left aside."""
    slab_mm = float(np.median([each.scan[0].slab_mm for each in slices])) or 2.0
    steps_mm = np.diff(sorted(each.depth_mm for each in slices))
    steps_mm = steps_mm[steps_mm > SAME_PLACE_SLICES * slab_mm]
    return min(float(np.median(steps_mm)), 2 * slab_mm) if steps_mm.size else slab_mm


def _latest(
    slices: list[Slice], pitch_mm: float, cited: Collection[str]
) -> tuple[list[Slice], tuple[Replacement, ...]]:
    """One scan for each place, in order along the normal, and those that gave way."""
    phases = usual_phases(each.scan for each in slices)
    usual = [each.scan for each in slices if usual_phases([each.scan]) == phases]

    def rank(each: Slice) -> tuple[object, ...]:
        is_cited = any(frame.instance.uid in cited for frame in each.scan)
        return is_cited, is_whole(each.scan, usual), not each.scan[0].is_derived, each.scan[0].order

    def rivals(a: Slice, b: Slice) -> bool:
        # Slices that were planned together may overlap, as those of a 3D cine do.
        reach_mm = 0.1 * pitch_mm if a.piece is b.piece else SAME_PLACE_SLICES * pitch_mm
        return abs(a.depth_mm - b.depth_mm) < reach_mm

    kept: list[Slice] = []
    replaced = []
    for each in sorted(slices, key=rank, reverse=True):
        if winner := next((other for other in kept if rivals(each, other)), None):
            replaced.append(Replacement(each.scan, winner.scan))
        else:
            kept.append(each)
    return sorted(kept, key=lambda each: each.depth_mm), tuple(replaced)


def _repeats(slices: list[Slice], places: int, pitch_mm: float) -> list[Stack]:
    """Series that each hold the whole stack, as at rest and under stress. The caller chooses."""
    by_piece = grouped(slices, lambda each: each.piece)
    whole = [own for own in by_piece if len(own[0].piece.slices) >= REPEAT_SHARE * places]

    def are_twins(a: list[Slice], b: list[Slice]) -> bool:
        spans = [(min(x.depth_mm for x in own), max(x.depth_mm for x in own)) for own in (a, b)]
        is_alike = a is not b and a[0].scan[0].is_derived == b[0].scan[0].is_derived
        return is_alike and np.allclose(
            spans[0], spans[1], rtol=0, atol=SAME_PLACE_SLICES * pitch_mm
        )

    return [own[0].piece for own in whole if any(are_twins(own, other) for other in whole)]


def _strays(kept: list[Slice], pitch_mm: float) -> list[Stack]:
    """Series that lie far beyond the stack. Any other gap is a missing slice."""
    is_far = np.diff([each.depth_mm for each in kept]) > STRAY_DISTANCE_SLICES * pitch_mm
    runs = np.split(np.arange(len(kept)), np.flatnonzero(is_far) + 1)
    main = max(runs, key=len)
    if len(main) <= 2 * STRAY_SLICES:
        return []
    within = {kept[k].piece for k in main}
    strays = (kept[k].piece for run in runs if len(run) <= STRAY_SLICES for k in run)
    return [piece for piece in dict.fromkeys(strays) if piece not in within]
