"""What the reader of a result should know of how its cine was assembled."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median

import numpy as np

from segwright_shared.io.dicom.cine.beats import Scan, beat_ms, is_timed
from segwright_shared.io.dicom.cine.sequences import is_cine
from segwright_shared.io.dicom.grid import depths_mm
from segwright_shared.io.dicom.stack import Stack
from segwright_shared.io.study import Omission, ResultWarning

NEARLY_PARALLEL_DEGREES = 25
BEAT_RATIO = 1.4  # Breath-holds differ by a tenth or two. Stress shortens a beat by more.
MOST_LISTED = 6


def assembly_warnings(stack: Stack) -> Iterator[ResultWarning]:
    """For any stack with phases."""
    slices = stack.slices
    if replacements := [
        f"slice {slices.index(each.used) + 1} of series {_number(each.dropped)} by that of series "
        f"{_number(each.used)}"
        if each.used in slices and _number(each.dropped) != _number(each.used)
        else f"one in series {_number(each.dropped)} by its repeat"
        for each in stack.replaced
    ]:
        message = f"Slices that were scanned again were replaced: {_listed(replacements)}."
        yield ResultWarning(code="slices_replaced", message=message)
    if odd := [f"{len(x)} in slice {k}" for k, x in enumerate(slices, 1) if len(x) != stack.phases]:
        message = (
            f"Phases were matched to the other slices' {stack.phases} by their share of the beat: "
            f"{_listed(odd)}."
        )
        yield ResultWarning(code="phases_matched", message=message)
    beats_ms = {k: beat_ms(scan) for k, scan in enumerate(slices, 1) if is_timed(scan)}
    usual_ms = median(beats_ms.values() or [0])
    if unlike := [
        f"{ms:.0f} ms in slice {k}"
        for k, ms in beats_ms.items()
        if max(ms, usual_ms) > BEAT_RATIO * min(ms, usual_ms)
    ]:
        message = (
            f"A beat lasts {usual_ms:.0f} ms in most slices, but {_listed(unlike)}. "
            "Check that all were scanned in one state, such as at rest."
        )
        yield ResultWarning(code="uneven_heart_rate", message=message)


def omissions(stack: Stack, unused: Iterable[tuple[Stack, bool]]) -> Iterator[Omission]:
    """The parallel cines that `stack` lacks. `unused` says of each whether the caller chose so."""
    grid = stack.grid
    for other, is_callers in unused:
        is_parallel = other.first.plane.degrees_to(grid.plane) < NEARLY_PARALLEL_DEGREES
        if not is_parallel or other.first.is_phase_map or not is_cine(other):
            continue
        firsts = [scan[0] for scan in other.slices]
        depths = depths_mm(firsts, grid.reference) - grid.depths_mm[0]
        places = np.round(depths / grid.step_mm + grid.places[0]).astype(int)
        nearest = places.clip(0, grid.shape[2] - 1)
        changed = {
            int(j)
            for j, place, frame in zip(nearest, places, firsts, strict=True)
            if place != j or not (is_callers or frame.is_derived or frame.order < stack.first.order)
        }
        if changed or not is_callers:
            where = "beyond" if (places != nearest).any() else "among"
            message = (
                f"Series {other.number} is a cine that lies {where} the slices of series "
                f"{stack.number}, and was left out. To use it, choose both with --series."
            )
            warning = ResultWarning(code="cine_left_out", message=message)
            yield Omission(warning, other.number, tuple(sorted(changed)))


def _number(scan: Scan) -> str:
    return scan[0].instance.series.number


def _listed(texts: Sequence[str]) -> str:
    more = len(texts) - MOST_LISTED
    return ", ".join(texts[:MOST_LISTED]) + f", and {more} more" * (more > 0)
