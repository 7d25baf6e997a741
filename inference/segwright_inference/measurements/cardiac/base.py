"""Whether a stack begins at the heart's base, or in mid-ventricle.

Many whole stacks begin inside the ventricle, so that alone says nothing. But in mid-ventricle the
first slice is the widest, holds papillary muscles, and is soon followed by narrow ones.
"""

from collections.abc import Iterator

import numpy as np

from segwright_inference.measurements.cardiac.faults import Fault, Severity
from segwright_inference.measurements.cardiac.heart import Heart, grown
from segwright_shared.vocabulary.heart import LEFT_VENTRICLE, MYOCARDIUM

WEIGHTS, INTERCEPT = (10.59, -4.77, 5.21), -7.04
"""A logistic regression on the stacks of ACDC and M&Ms, whole and less two or three slices."""
LEAST_LOG_ODDS, ABOVE_THE_BASE = 1.9, -5.0
SLIGHT_CAVITY = 0.15
MUSCLE_GREY = 0.55
"""Of the way from the myocardium's grey value to the blood's."""


def base_faults(heart: Heart) -> Iterator[Fault]:
    if MYOCARDIUM not in heart.values:
        return
    if np.mean([_log_odds(heart, phase) for phase in {heart.ed, heart.es}]) > LEAST_LOG_ODDS:
        message = (
            f"Slice {heart.slice_number(0)} ends the stack, but looks like mid-ventricle. If basal "
            "slices are missing, the volumes are too small."
        )
        yield Fault("base_missing", message, severity=Severity.REVIEW)


def _log_odds(heart: Heart, phase: int) -> float:
    cavity_ml, wall_ml = (heart.slices_ml[name][phase] for name in (LEFT_VENTRICLE, MYOCARDIUM))
    if cavity_ml[0] <= SLIGHT_CAVITY * cavity_ml.max() or not wall_ml.any():
        return ABOVE_THE_BASE
    areas_mm2 = (cavity_ml + wall_ml) * 1000 / heart.step_mm
    radius_mm = np.sqrt(areas_mm2.max() / np.pi)
    depths_mm = np.arange(len(areas_mm2)) * heart.step_mm
    first, a_radius_on = np.interp((0, radius_mm), depths_mm, areas_mm2 / areas_mm2.max(), right=0)
    return float(np.dot(WEIGHTS, (first, a_radius_on, _muscle(heart, phase) ** 0.5)) + INTERCEPT)


def _muscle(heart: Heart, phase: int) -> float:
    """The share of the first slice's cavity that is as dark as muscle; 0 unless blood is bright."""
    greys, cavity = heart.image[phase][:, *heart.box], heart.inside(LEFT_VENTRICLE, phase)
    wall = np.median(greys[heart.inside(MYOCARDIUM, phase)])
    blood, inner = np.percentile(greys[0][cavity[0]], 80), greys[0][~grown(~cavity[0])]
    if np.median(greys[cavity]) - wall <= abs(blood - wall) / 4 or not inner.size:
        return 0
    return float(np.mean(inner < wall + MUSCLE_GREY * (blood - wall)))
