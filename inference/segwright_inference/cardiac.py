"""Ventricular volumes, ejection fraction and mass, and whether a heart could have them.

The limits on shape leave room around the 160 expert masks of ACDC that we checked them on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from segwright_inference.result import Cardiac
from segwright_shared.card import Label
from segwright_shared.volume import Notice, Volume

MYOCARDIUM_G_PER_ML = 1.05
CONVENTIONS = (
    "Volumes are sums of voxels. End-diastole and end-systole are the phases with the largest and "
    "smallest left ventricle, for both ventricles. Mass is the myocardium at end-diastole, at "
    f"{MYOCARDIUM_G_PER_ML} g/ml. Papillary muscles count as they do in the model's training "
    "labels; in ACDC's they are part of the cavity."
)
ALIASES = {
    "lv": "left_ventricle",
    "rv": "right_ventricle",
    "myo": "myocardium",
    "mlv": "myocardium",
    "lv_myocardium": "myocardium",
}

VENTRICLE_RANGE_ML = (10, 900)
WALL_TO_CAVITY_RANGE = (0.2, 15)  # ACDC: 0.39 to 9.0.
LEAST_ENCLOSED = 0.7  # Of the cavity's outline, by myocardium. ACDC: at least 0.99.
OPEN_END = 0.6  # Of the widest slice's area. Most stacks begin so; in ACDC none ends above 0.57.
LEAST_LENGTH = 0.85  # Of the cavity's diameter. ACDC: at least 0.93.
EF_RANGE_PERCENT = (3, 92)
FULL_CYCLE_PHASES = 10


def structure(label: Label) -> str:
    name = "_".join(label.name.casefold().replace("-", " ").split())
    return ALIASES.get(name, name)


@dataclass(frozen=True)
class Heart:
    """The label of each structure; a model may lack the last two."""

    left: Label
    wall: Label | None
    right: Label | None

    @classmethod
    def among(cls, labels: Sequence[Label]) -> Self | None:
        named = {structure(label): label for label in labels}
        if "left_ventricle" not in named:
            return None
        return cls(named["left_ventricle"], named.get("myocardium"), named.get("right_ventricle"))


def assess(
    heart: Heart, mask: Volume, curves_ml: dict[str, np.ndarray], *, is_doubted: bool
) -> tuple[Cardiac | None, list[Notice]]:
    """A single volume has no function to measure, but its shape is checked all the same."""
    left = curves_ml[heart.left.name]
    ed, es = int(left.argmax()), int(left.argmin())
    wall_ml = curves_ml[heart.wall.name][ed] if heart.wall else None
    slices = np.moveaxis(mask.phases[ed], mask.slice_axis, 0)
    fault = _no_heart(heart, slices, left[ed], wall_ml) or _stops_short(heart, slices, mask)
    oversized = _oversized_right(curves_ml[heart.right.name].max()) if heart.right else None
    if not mask.is_cine:
        return None, [notice for notice in (fault, oversized) if notice]
    fault = fault or _bad_curve(left, left[ed], left[es], "left", tolerance=1)
    if fault or is_doubted:
        return Cardiac(conventions=CONVENTIONS), [fault] if fault else []
    values = _function("lv", left[ed], left[es])
    if wall_ml is not None:
        values["lv_mass_g"] = round(wall_ml * MYOCARDIUM_G_PER_ML, 1)
    warnings = []
    if heart.right:
        right = curves_ml[heart.right.name]
        if fault := oversized or _bad_curve(right, right[ed], right[es], "right", tolerance=1.5):
            warnings.append(fault.but(code="implausible_right_ventricle"))
        else:
            values |= _function("rv", right[ed], right[es])
    if len(left) < FULL_CYCLE_PHASES:
        message = f"{len(left)} phases may miss end-systole, and so lower the ejection fraction."
        warnings.append(Notice(code="few_phases", message=message))
    return Cardiac(ed_phase=ed, es_phase=es, conventions=CONVENTIONS, **values), warnings


def _function(side: str, edv_ml: float, esv_ml: float) -> dict[str, float]:
    values = {
        "edv_ml": edv_ml,
        "esv_ml": esv_ml,
        "sv_ml": edv_ml - esv_ml,
        "ef_percent": 100 * (1 - esv_ml / edv_ml),
    }
    return {f"{side}_{name}": round(float(value), 2) for name, value in values.items()}


def _no_heart(
    heart: Heart, slices: np.ndarray, cavity_ml: float, wall_ml: float | None
) -> Notice | None:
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
    return Notice(code="no_heart", message=message)


def _oversized_right(cavity_ml: float) -> Notice | None:
    if cavity_ml <= VENTRICLE_RANGE_ML[1]:
        return None
    message = f"The right ventricle has {cavity_ml:.0f} ml, so its mask has spread beyond it."
    return Notice(code="implausible_right_ventricle", message=message)


def _enclosed(heart: Heart, slices: np.ndarray) -> float:
    """The share of the cavity's neighbours, within each slice, that are myocardium."""
    assert heart.wall is not None
    cavity = slices == heart.left.value
    near = np.zeros_like(cavity)
    for axis in (1, 2):
        near |= np.roll(cavity, 1, axis) | np.roll(cavity, -1, axis)
    outline = slices[near & ~cavity]
    return np.count_nonzero(outline == heart.wall.value) / max(outline.size, 1)


def _stops_short(heart: Heart, slices: np.ndarray, mask: Volume) -> Notice | None:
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
        return Notice(code="no_heart", message=message)
    else:
        return None
    message = f"The stack stops short of the whole left ventricle: {sign}. Send every slice."
    return Notice(code="stack_incomplete", message=message)


def _bad_curve(
    curve_ml: np.ndarray, edv_ml: float, esv_ml: float, side: str, tolerance: float
) -> Notice | None:
    if edv_ml >= VENTRICLE_RANGE_ML[0] and _roughness(curve_ml) > tolerance:
        message = (
            f"The {side} ventricle's volume jumps between phases. The phases may be out of order, "
            "the gating poor, or the mask wrong."
        )
        return Notice(code="jagged_curve", message=message)
    least, most = EF_RANGE_PERCENT
    if edv_ml < VENTRICLE_RANGE_ML[0] or not least <= 100 * (1 - esv_ml / edv_ml) <= most:
        message = f"The {side} ventricle does not fill and empty as a beating heart does."
        return Notice(code="implausible_ef", message=message)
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
