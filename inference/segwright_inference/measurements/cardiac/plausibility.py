"""Whether a mask could be a whole, beating heart.

The limits on shape leave room around the 160 expert masks of ACDC that we checked them on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import ResultWarning
from segwright_shared.labels import Label
from segwright_shared.vocabulary.heart import LEFT_VENTRICLE, MYOCARDIUM, RIGHT_VENTRICLE

VENTRICLE_RANGE_ML = (10, 900)
WALL_TO_CAVITY_RANGE = (0.2, 15)  # ACDC: 0.39 to 9.0.
LEAST_ENCLOSED = 0.7  # Of the cavity's outline, by myocardium. ACDC: at least 0.99.
OPEN_END = 0.6  # Of the widest slice's area. Most stacks begin so; in ACDC none ends above 0.57.
LEAST_LENGTH = 0.85  # Of the cavity's diameter. ACDC: at least 0.93.
EF_RANGE_PERCENT = (3, 92)


@dataclass(frozen=True)
class Heart:
    """The label of each structure; a model may lack the last two."""

    left: Label
    wall: Label | None
    right: Label | None

    @classmethod
    def among(cls, labels: Sequence[Label]) -> Self | None:
        named = {label.structure: label for label in labels}
        if LEFT_VENTRICLE not in named:
            return None
        return cls(named[LEFT_VENTRICLE], named.get(MYOCARDIUM), named.get(RIGHT_VENTRICLE))


def no_heart(
    heart: Heart, slices: np.ndarray, cavity_ml: float, wall_ml: float | None
) -> ResultWarning | None:
    if not VENTRICLE_RANGE_ML[0] <= cavity_ml <= VENTRICLE_RANGE_ML[1]:
        sign = f"the left ventricle has {cavity_ml:.0f} ml"
    elif wall_ml is None:
        return None
    elif not WALL_TO_CAVITY_RANGE[0] <= wall_ml / cavity_ml <= WALL_TO_CAVITY_RANGE[1]:
        sign = f"{cavity_ml:.0f} ml of left ventricle has {wall_ml:.0f} ml of myocardium"
    elif (share := _enclosed(heart, slices)) < LEAST_ENCLOSED:
        sign = f"myocardium surrounds only {share:.0%} of the left ventricle"
    else:
        return None
    message = f"No plausible heart was found: {sign}. Is this a short-axis MRI of the heart?"
    return ResultWarning(code="no_heart", message=message)


def oversized_right(cavity_ml: float) -> ResultWarning | None:
    if cavity_ml <= VENTRICLE_RANGE_ML[1]:
        return None
    message = f"The right ventricle has {cavity_ml:.0f} ml, so its mask has spread beyond it."
    return ResultWarning(code="implausible_right_ventricle", message=message)


def _enclosed(heart: Heart, slices: np.ndarray) -> float:
    """The share of the cavity's neighbours, within each slice, that are myocardium."""
    assert heart.wall is not None
    cavity = slices == heart.left.value
    near = np.zeros_like(cavity)
    for axis in (1, 2):
        near |= np.roll(cavity, 1, axis) | np.roll(cavity, -1, axis)
    outline = slices[near & ~cavity]
    return np.count_nonzero(outline == heart.wall.value) / max(outline.size, 1)


def stops_short(heart: Heart, slices: np.ndarray, mask: Volume) -> ResultWarning | None:
    step_mm = mask.spacing_mm[mask.slice_axis]
    areas_mm2 = (slices == heart.left.value).sum(axis=(1, 2)) * mask.voxel_ml * 1000 / step_mm
    open_ends = np.count_nonzero(areas_mm2[[0, -1]] > OPEN_END * areas_mm2.max())
    length_mm = np.count_nonzero(areas_mm2) * step_mm
    diameter_mm = 2 * np.sqrt(areas_mm2.max() / np.pi)
    if open_ends == 2:
        sign = "it is still wide in both the first and the last slice"
    elif length_mm < LEAST_LENGTH * diameter_mm and areas_mm2[[0, -1]].any():
        sign = f"the slices hold {length_mm:.0f} mm of a cavity that is {diameter_mm:.0f} mm wide"
    elif length_mm < LEAST_LENGTH * diameter_mm / 1.5:
        message = f"No plausible heart was found: the left ventricle is {length_mm:.0f} mm long."
        return ResultWarning(code="no_heart", message=message)
    else:
        return None
    message = f"The stack stops short of the whole left ventricle: {sign}. Send every slice."
    return ResultWarning(code="stack_incomplete", message=message)


def bad_curve(
    curve_ml: np.ndarray, edv_ml: float, esv_ml: float, side: str, tolerance: float
) -> ResultWarning | None:
    if edv_ml >= VENTRICLE_RANGE_ML[0] and _roughness(curve_ml) > tolerance:
        message = (
            f"The {side} ventricle's volume jumps between phases. The phases may be out of order, "
            "the gating poor, or the mask wrong."
        )
        return ResultWarning(code="jagged_curve", message=message)
    least, most = EF_RANGE_PERCENT
    if edv_ml < VENTRICLE_RANGE_ML[0] or not least <= 100 * (1 - esv_ml / edv_ml) <= most:
        message = f"The {side} ventricle does not fill and empty as a beating heart does."
        return ResultWarning(code="implausible_ef", message=message)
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
