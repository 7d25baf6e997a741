"""Whether a cine's mask moves as a beating heart does."""

from collections.abc import Iterator

import numpy as np

from segwright_inference.measurements.cardiac.faults import TITLES, Fault, severity_of
from segwright_inference.measurements.cardiac.heart import Heart
from segwright_inference.measurements.cardiac.plausibility import VENTRICLE_RANGE_ML
from segwright_inference.measurements.cardiac.timing import FULL_CYCLE_PHASES
from segwright_shared.vocabulary.heart import LEFT_VENTRICLE, RIGHT_VENTRICLE

EF_RANGE_PERCENT = (3, 92)
TOLERANCES = {LEFT_VENTRICLE: 1, RIGHT_VENTRICLE: 1.5}  # Of a curve's roughness.
MISTIMED_POINTS = {LEFT_VENTRICLE: (1.5, 2.5, 6), RIGHT_VENTRICLE: (2, 3.5, 8)}
"""By severity: what the ejection fraction gains if one slice is moved in time."""
LEAP_SHARES = (0.12, 0.2, 0.3)
"""By severity: what a slice adds at once, over the ventricle's largest volume.

As the valve's plane passes through a basal slice, a tenth or so is usual.
"""
SWITCHED_OFF = 0.1  # Of the slice's volume in the phase before or after.
STROKE_RATIOS = (1.4, 1.8)  # By severity. A leaking valve or a shunt can do it, so it never voids.
LEAST_STROKE_DIFFERENCE = 0.2  # Of the larger ventricle. A weak heart's ratio is mostly noise.


def motion_faults(heart: Heart, with_right: bool) -> list[Fault]:
    """A user who chooses the two ends answers for them, whatever the phases between them hold."""
    heart = heart.only_ends() if heart.ends else heart
    if fault := _bad_curve(heart, LEFT_VENTRICLE):
        return [fault]
    faults = list(_mistimed(heart, LEFT_VENTRICLE))
    if not with_right:
        return faults
    if fault := _bad_curve(heart, RIGHT_VENTRICLE):
        return [*faults, fault._replace(code="implausible_right_ventricle")]
    known = max((fault.severity for fault in faults), default=0)
    faults += [fault for fault in _mistimed(heart, RIGHT_VENTRICLE) if fault.severity > known]
    return [*faults, *_leap(heart), *_unequal_strokes(heart)]


def has_whole_curve(heart: Heart, structure: str) -> bool:
    """Whether its slopes mean anything. Correcting only the two ends can leave spikes there."""
    curve_ml = heart.curve_ml(structure)
    is_sound = not heart.ends or (curve_ml.all() and _roughness(curve_ml) <= TOLERANCES[structure])
    return bool(is_sound and len(curve_ml) >= FULL_CYCLE_PHASES)


def _bad_curve(heart: Heart, structure: str) -> Fault | None:
    curve_ml, title = heart.curve_ml(structure), TITLES[structure]
    edv_ml, esv_ml = curve_ml[[heart.ed, heart.es]]
    if edv_ml >= VENTRICLE_RANGE_ML[0] and _roughness(curve_ml) > TOLERANCES[structure]:
        message = (
            f"The {title}'s volume jumps between phases. The phases may be out of order, "
            "the gating poor, or the mask wrong."
        )
        return Fault("jagged_curve", message, structure)
    least, most = EF_RANGE_PERCENT
    if edv_ml < VENTRICLE_RANGE_ML[0] or not least <= 100 * (1 - esv_ml / edv_ml) <= most:
        message = f"The {title} does not fill and empty as a beating heart does."
        return Fault("implausible_ef", message, structure)
    return None


def _roughness(curve_ml: np.ndarray) -> float:
    """Above 1 for a curve that spikes, leaps, or goes up and down about twice in one beat."""
    if len(curve_ml) < 4 or not np.ptp(curve_ml):
        return 0
    steps = np.diff(curve_ml, append=curve_ml[0]) / curve_ml.max()
    before = np.roll(steps, 1)
    spikes = np.where(steps * before < 0, np.minimum(np.abs(steps), np.abs(before)), 0)
    coarseness = max(1, 20 / len(curve_ml))
    travel = np.abs(steps).sum() / (2 * np.ptp(curve_ml) / curve_ml.max())
    return max(
        spikes.max() / 0.12 / coarseness, np.abs(steps).max() / 0.3 / coarseness, travel / 1.8
    )


def _mistimed(heart: Heart, structure: str) -> Iterator[Fault]:
    """A weak left ventricle hardly shows a mistimed slice, which the right one then may.

    The right one's slices move less evenly, so a move counts there only if the left gains too.
    """
    gains = _gains_by_moving(heart, structure) * (_gains_by_moving(heart, LEFT_VENTRICLE) > 0)
    if severity := severity_of(gains.max(), MISTIMED_POINTS[structure]):
        message = (
            f"In slice {heart.slice_number(gains.max(axis=0).argmax())}, the {TITLES[structure]} "
            "is out of step with the other slices, which lowers its ejection fraction by "
            f"{gains.max():.0f} points or more. The gating or the mask may be wrong there, or the "
            "wall dyskinetic."
        )
        yield Fault("slice_out_of_phase", message, structure, severity)


def _gains_by_moving(heart: Heart, structure: str) -> np.ndarray:
    """(moves, slices), in points. No slice in time gains by a move of a fifth of the beat."""
    ml = heart.slices_ml[structure]
    phases, least = len(ml), -(-len(ml) // 5)
    moved = np.array([np.roll(ml, lag, axis=0) for lag in (0, *range(least, phases - least + 1))])
    curves_ml = ml.sum(axis=1, keepdims=True) - ml + moved
    ef_percent = 100 * (1 - curves_ml.min(axis=1) / curves_ml.max(axis=1))
    return ef_percent - ef_percent[0]


def _leap(heart: Heart) -> Iterator[Fault]:
    ml = heart.slices_ml[RIGHT_VENTRICLE]
    if len(ml) < FULL_CYCLE_PHASES:
        return
    less_ml, more_ml = np.sort([ml, np.roll(ml, 1, axis=0)], axis=0)
    leaps_ml = np.where(less_ml < SWITCHED_OFF * more_ml, more_ml - less_ml, 0)
    leap_ml = leaps_ml.sum(axis=1).max()
    if severity := severity_of(leap_ml / ml.sum(axis=1).max(), LEAP_SHARES):
        message = (
            f"The right ventricle leaps by {leap_ml:.0f} ml between two phases, as slice "
            f"{heart.slice_number(leaps_ml.max(axis=0).argmax())} switches on or off."
        )
        yield Fault("right_ventricle_leaps", message, RIGHT_VENTRICLE, severity)


def _unequal_strokes(heart: Heart) -> Iterator[Fault]:
    curves_ml = np.array([heart.curve_ml(name) for name in (LEFT_VENTRICLE, RIGHT_VENTRICLE)])
    strokes_ml = curves_ml[:, heart.ed] - curves_ml[:, heart.es]
    severity = severity_of(strokes_ml.max() / strokes_ml.min(), STROKE_RATIOS)
    if severity and np.ptp(strokes_ml) > LEAST_STROKE_DIFFERENCE * curves_ml[:, heart.ed].max():
        message = (
            f"The stroke volumes are far apart: {strokes_ml[0]:.0f} ml on the left and "
            f"{strokes_ml[1]:.0f} ml on the right. Unless a valve leaks or there is a shunt, a "
            "mask is wrong, most often at the base."
        )
        yield Fault("stroke_volumes_differ", message, severity=severity)
