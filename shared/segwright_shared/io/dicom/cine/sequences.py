"""Telling a cine from the other sequences that image one plane of the heart many times."""

import numpy as np

from segwright_shared.io.dicom.cine.beats import is_timed
from segwright_shared.io.dicom.frames import Frame
from segwright_shared.io.dicom.pixels import read_pixels
from segwright_shared.io.dicom.stack import Stack
from segwright_shared.vocabulary.contrasts import contrast_named, names_other_cardiac_sequence

LONGEST_BEAT_MS = 2500
SHORTEST_PHASE_MS = 3
STEADY_BRIGHTNESS = 1.5  # A bolus or an inversion changes a slice's mean by more than this factor.
# A rescan may have a smaller field, or a lower flip angle to limit heating, but not by so much.
ECHO_RATIO, FLIP_RATIO, UNTIMED_PHASES_RATIO = 1.4, 1.8, 1.75


def is_cine(stack: Stack) -> bool:
    """False for mapping, perfusion, late enhancement, tagging and flow."""
    scan, words = stack.slices[len(stack.slices) // 2], stack.series[0].words
    if stack.phases == 1 or names_other_cardiac_sequence(words):
        return False
    if len({frame.inversion_ms for frame in scan}) > 1:
        return False
    if contrast_named(words) == "cine":
        return True
    if scan[0].inversion_ms > 0 or scan[0].is_inverted:
        return False
    if not is_timed(scan):
        return _is_steady(scan)
    span_ms = scan[-1].trigger_ms - scan[0].trigger_ms
    return SHORTEST_PHASE_MS * stack.phases <= span_ms <= LONGEST_BEAT_MS


def is_same_sequence(a: Stack, b: Stack) -> bool:
    """Whether two cines look alike enough for one's slices to stand among the other's."""
    mine, others = a.first, b.first
    timed = [is_timed(stack.slices[0]) for stack in (a, b)]
    return (
        _is_near(mine.weighting.echo_ms, others.weighting.echo_ms, ECHO_RATIO)
        and _is_near(mine.flip_degrees, others.flip_degrees, FLIP_RATIO)
        and (all(timed) or _is_near(a.phases, b.phases, UNTIMED_PHASES_RATIO))
    )


def _is_near(a: float, b: float, ratio: float) -> bool:
    """A value of 0 was not given, and is near any other."""
    return not (a and b) or max(a, b) <= ratio * min(a, b)


def _is_steady(scan: list[Frame]) -> bool:
    """Where an anonymiser has removed the timing, only the pixels can tell."""
    files = {instance: read_pixels(instance) for instance in {frame.instance for frame in scan}}
    means = [files[frame.instance][frame.index].mean() * frame.rescale[0] for frame in scan]
    low, high = np.quantile(means, (0.1, 0.9))
    return bool(high <= STEADY_BRIGHTNESS * low)
