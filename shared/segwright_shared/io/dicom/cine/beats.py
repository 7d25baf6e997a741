"""The frames at one position: which are one scan of a heartbeat, and whether that is whole."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import Any

import numpy as np

from segwright_shared.io.dicom.frames import Frame

Scan = list[Frame]
"""One slice through one beat, in order of time."""

MISSING_PHASE_STEPS = 1.6  # A longer pause between trigger times is a missing image.
CUT_SHORT_POWER = 0.75  # 1 would pass any lost images, and 0 would refuse any faster heart.


def scans_of(frames: Scan, phases: int) -> list[Scan]:
    """A slice's frames as one scan, or as several where its series holds a rescan too.

    `phases` is how many most slices have.
    """
    if (
        len(frames)
        == len({frame.time for frame in frames})
        <= max(phases, frames[0].declared_phases)
    ):
        return [frames]
    if not is_timed(frames):
        if len(frames) % phases:
            return [frames]
        ordered = sorted(frames, key=lambda frame: frame.order)
        return [ordered[start : start + phases] for start in range(0, len(frames), phases)]
    orders: list[Callable[[Frame], Any]] = [
        lambda frame: (frame.acquired, frame.acquisition, frame.time),
        lambda frame: frame.order,
    ]
    for order in orders:
        scans = _rising_runs(sorted(frames, key=order))
        overlap = max(scan[0].time for scan in scans) < min(scan[-1].time for scan in scans)
        if len(scans) > 1 and overlap and all(2 * len(scan) >= max(phases, 4) for scan in scans):
            return scans
    return [frames]


def usual_phases(slices: Iterable[Scan]) -> int:
    """How many moments most of the slices have."""
    counts = Counter(len({frame.time for frame in frames}) for frames in slices)
    return max(counts, key=lambda count: (counts[count], count))


def is_timed(scan: Scan) -> bool:
    return any(frame.trigger_ms for frame in scan)


def beat_ms(scan: Scan) -> float:
    """The time that a scan covers; 0 without trigger times."""
    steps_ms = np.diff([frame.trigger_ms for frame in scan])
    return len(scan) * float(np.median(steps_ms)) if steps_ms.size else 0.0


def is_whole(scan: Scan, usual: Sequence[Scan]) -> bool:
    """Whether a scan covers its beat, though it may have more or fewer phases than the `usual`."""
    count, phases = len(scan), len(usual[0])
    if count == phases:
        return True
    if count < 2 or phases < 2:
        return False
    if not is_timed(scan):
        return scan[0].declared_phases == count or phases < count < 2 * phases
    steps_ms = np.diff([frame.trigger_ms for frame in scan])
    if steps_ms.max() > MISSING_PHASE_STEPS * np.median(steps_ms) or not steps_ms.all():
        return False
    if scan[0].declared_phases:
        lacking = scan[0].declared_phases - count
        if lacking <= 0.1 * phases:
            return lacking <= 0
    # Fewer phases of a whole beat lie further apart; those of a beat that was cut short do not.
    least_ms = median(map(beat_ms, usual)) * (count / phases) ** CUT_SHORT_POWER
    return count > phases or beat_ms(scan) > least_ms


def frame_at(scan: Scan, phase: int, phases: int) -> Frame:
    """The frame that is as far through its beat as `phase` is through `phases`."""
    return scan[int(phase * len(scan) / phases + 0.5) % len(scan)]


def _rising_runs(frames: list[Frame]) -> list[Scan]:
    runs = [frames[:1]]
    for before, frame in itertools.pairwise(frames):
        if frame.time <= before.time:
            runs.append([])
        runs[-1].append(frame)
    return runs
