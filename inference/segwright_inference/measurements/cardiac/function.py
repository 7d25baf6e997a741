"""Ventricular volumes, ejection fraction and mass."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np

from segwright_inference.measurements.analysis import Analysis, Group, MeasuredMask, Phase, Quantity
from segwright_inference.measurements.cardiac.plausibility import (
    Heart,
    bad_curve,
    no_heart,
    oversized_right,
    stops_short,
)
from segwright_shared.io.study import ResultWarning
from segwright_shared.labels import Label
from segwright_shared.vocabulary.codes import Code
from segwright_shared.vocabulary.heart import LEFT_VENTRICLE, RIGHT_VENTRICLE, STRUCTURES

MYOCARDIUM_G_PER_ML = 1.05
FULL_CYCLE_PHASES = 10
CONVENTIONS = (
    "Volumes are sums of voxels. End-diastole and end-systole are the phases with the largest and "
    "smallest left ventricle, for both ventricles. Mass is the myocardium at end-diastole, at "
    f"{MYOCARDIUM_G_PER_ML} g/ml. Papillary muscles count as they do in the model's training "
    "labels; in ACDC's they are part of the cavity."
)

LV = Group(id="left_ventricle function", title="LV", site=STRUCTURES[LEFT_VENTRICLE].code)
RV = Group(id="right_ventricle function", title="RV", site=STRUCTURES[RIGHT_VENTRICLE].code)
EDV, ESV, SV, EF = (
    "End-diastolic volume",
    "End-systolic volume",
    "Stroke volume",
    "Ejection fraction",
)
LV_EDV = Code("8821-1", "LN", "Left Ventricular ED Volume")
LV_ESV = Code("8823-7", "LN", "Left Ventricular ES Volume")
LV_EF = Code("8811-2", "LN", "Left Ventricular Ejection Fraction")
LV_MASS = Code("18087-7", "LN", "Left Ventricle Mass")
RV_EDV = Code("8822-9", "LN", "Right Ventricular ED Volume")
RV_ESV = Code("8824-5", "LN", "Right Ventricular ES Volume")
RV_EF = Code("8818-7", "LN", "Right Ventricular Ejection Fraction")
STROKE_VOLUME = Code("90096001", "SCT", "Stroke Volume")


class Cardiac(Analysis):
    """Function over a cine. What cannot be trusted is None, and a warning says why."""

    title = "Cardiac function"
    invalidating = ("no_heart", "stack_incomplete", "jagged_curve", "implausible_ef")

    lv_edv_ml: Annotated[float | None, Quantity(EDV, "ml", LV_EDV, LV)] = None
    lv_esv_ml: Annotated[float | None, Quantity(ESV, "ml", LV_ESV, LV)] = None
    lv_sv_ml: Annotated[float | None, Quantity(SV, "ml", STROKE_VOLUME, LV)] = None
    lv_ef_percent: Annotated[float | None, Quantity(EF, "%", LV_EF, LV, headline=True)] = None
    lv_mass_g: Annotated[float | None, Quantity("Myocardial mass", "g", LV_MASS, LV)] = None
    rv_edv_ml: Annotated[float | None, Quantity(EDV, "ml", RV_EDV, RV)] = None
    rv_esv_ml: Annotated[float | None, Quantity(ESV, "ml", RV_ESV, RV)] = None
    rv_sv_ml: Annotated[float | None, Quantity(SV, "ml", STROKE_VOLUME, RV)] = None
    rv_ef_percent: Annotated[float | None, Quantity(EF, "%", RV_EF, RV, headline=True)] = None
    ed_phase: int | None = None
    es_phase: int | None = None
    conventions: str

    @classmethod
    def of(cls, measured: MeasuredMask) -> tuple[Self | None, list[ResultWarning]]:
        """A single volume has no function to measure, but its shape is checked all the same."""
        mask, curves_ml = measured.mask, measured.curves_ml
        if (heart := Heart.among(measured.labels)) is None:
            return None, []
        left = curves_ml[heart.left.name]
        ed, es = int(left.argmax()), int(left.argmin())
        wall_ml = curves_ml[heart.wall.name][ed] if heart.wall else None
        slices = np.moveaxis(mask.phases[ed], mask.slice_axis, 0)
        fault = no_heart(heart, slices, left[ed], wall_ml) or stops_short(heart, slices, mask)
        oversized = oversized_right(curves_ml[heart.right.name].max()) if heart.right else None
        if not mask.is_cine:
            return None, [warning for warning in (fault, oversized) if warning]
        fault = fault or bad_curve(left, left[ed], left[es], "left", tolerance=1)
        if fault or measured.is_doubted:
            return cls(conventions=CONVENTIONS), [fault] if fault else []

        values, warnings = _function("lv", left[ed], left[es]), []
        if wall_ml is not None:
            values["lv_mass_g"] = round(wall_ml * MYOCARDIUM_G_PER_ML, 1)
        if heart.right:
            right = curves_ml[heart.right.name]
            if fault := oversized or bad_curve(right, right[ed], right[es], "right", tolerance=1.5):
                warnings.append(fault.replace(code="implausible_right_ventricle"))
            else:
                values |= _function("rv", right[ed], right[es])
        if len(left) < FULL_CYCLE_PHASES:
            message = (
                f"{len(left)} phases may miss end-systole, and so lower the ejection fraction."
            )
            warnings.append(ResultWarning(code="few_phases", message=message))
        return cls(ed_phase=ed, es_phase=es, conventions=CONVENTIONS, **values), warnings

    def key_phases(self) -> list[Phase]:
        if self.ed_phase is None or self.es_phase is None:
            return []
        return [
            Phase(number=self.ed_phase, name="ed", title="end-diastole"),
            Phase(number=self.es_phase, name="es", title="end-systole"),
        ]

    def main_label(self, labels: Sequence[Label]) -> Label | None:
        return heart.left if (heart := Heart.among(labels)) else None

    def doubts(self, label: Label) -> bool:
        return label.structure == RIGHT_VENTRICLE and self.rv_edv_ml is None

    def remarks(self) -> list[str]:
        return [self.conventions]


def _function(side: str, edv_ml: float, esv_ml: float) -> dict[str, float]:
    values = {
        "edv_ml": edv_ml,
        "esv_ml": esv_ml,
        "sv_ml": edv_ml - esv_ml,
        "ef_percent": 100 * (1 - esv_ml / edv_ml),
    }
    return {f"{side}_{name}": round(float(value), 2) for name, value in values.items()}
