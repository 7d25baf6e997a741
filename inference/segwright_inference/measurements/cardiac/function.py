"""Ventricular volumes, ejection fraction, mass, output and wall thickness."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Self

from segwright_inference.measurements.analysis import Analysis, Group, MeasuredMask, Phase, PolarMap
from segwright_inference.measurements.cardiac import quantities as q
from segwright_inference.measurements.cardiac.faults import Fault, Severity
from segwright_inference.measurements.cardiac.heart import Heart
from segwright_inference.measurements.cardiac.motion import has_whole_curve, motion_faults
from segwright_inference.measurements.cardiac.plausibility import shape_faults
from segwright_inference.measurements.cardiac.timing import FULL_CYCLE_PHASES, Beat
from segwright_inference.measurements.cardiac.wall import wall_of
from segwright_shared.errors import InputError
from segwright_shared.io.study import ResultWarning
from segwright_shared.labels import Label
from segwright_shared.vocabulary.heart import LEFT_VENTRICLE, MYOCARDIUM, RIGHT_VENTRICLE

MYOCARDIUM_G_PER_ML = 1.05
SIDES = {"lv": LEFT_VENTRICLE, "rv": RIGHT_VENTRICLE}
INDEXABLE = ("_ml", "_g", "_l_min")
CONVENTIONS = (
    "Volumes are sums of voxels. End-diastole and end-systole are the phases with the largest and "
    "smallest left ventricle, for both ventricles. Mass is the myocardium at end-diastole, at "
    f"{MYOCARDIUM_G_PER_ML} g/ml. Papillary muscles count as they do in the model's training "
    "labels; in ACDC's they are part of the cavity."
)
CHOSEN_ENDS = (
    "Here the user chose end-diastole or end-systole, or drew only some phases. Peak rates need "
    "every phase, on a smooth curve."
)

Value = float | None
Segments = tuple[float, ...] | None


class Cardiac(Analysis):
    """Function over a cine. What cannot be trusted is None, and a warning or a note says why."""

    title = "Cardiac function"
    invalidating = ("no_heart", "stack_incomplete", "jagged_curve", "implausible_ef")
    nothing_found = ("no_heart",)
    informative = ("two_phases",)

    lv_edv_ml: Annotated[Value, q.LV_EDV] = None
    lv_esv_ml: Annotated[Value, q.LV_ESV] = None
    lv_sv_ml: Annotated[Value, q.LV_SV] = None
    lv_ef_percent: Annotated[Value, q.LV_EF] = None
    lv_mass_g: Annotated[Value, q.LV_MASS] = None
    rv_edv_ml: Annotated[Value, q.RV_EDV] = None
    rv_esv_ml: Annotated[Value, q.RV_ESV] = None
    rv_sv_ml: Annotated[Value, q.RV_SV] = None
    rv_ef_percent: Annotated[Value, q.RV_EF] = None

    lv_output_l_min: Annotated[Value, q.LV_CO] = None
    lv_peak_ejection_ml_s: Annotated[Value, q.LV_PER] = None
    lv_peak_filling_ml_s: Annotated[Value, q.LV_PFR] = None
    rv_output_l_min: Annotated[Value, q.RV_CO] = None
    rv_peak_ejection_ml_s: Annotated[Value, q.RV_PER] = None
    rv_peak_filling_ml_s: Annotated[Value, q.RV_PFR] = None

    lv_edv_ml_m2: Annotated[Value, q.LV_EDVI] = None
    lv_esv_ml_m2: Annotated[Value, q.LV_ESVI] = None
    lv_sv_ml_m2: Annotated[Value, q.LV_SVI] = None
    lv_mass_g_m2: Annotated[Value, q.LV_MI] = None
    lv_output_l_min_m2: Annotated[Value, q.LV_CI] = None
    rv_edv_ml_m2: Annotated[Value, q.RV_EDVI] = None
    rv_esv_ml_m2: Annotated[Value, q.RV_ESVI] = None
    rv_sv_ml_m2: Annotated[Value, q.RV_SVI] = None
    rv_output_l_min_m2: Annotated[Value, q.RV_CI] = None

    heart_rate_bpm: Annotated[Value, q.RATE] = None
    bsa_m2: Annotated[Value, q.BSA] = None

    wall_ed_mm: Segments = None
    wall_es_mm: Segments = None
    wall_thickening_percent: Segments = None

    ed_phase: int | None = None
    es_phase: int | None = None
    lv_caveat: str | None = None
    rv_caveat: str | None = None
    conventions: str = CONVENTIONS
    notes: list[str] | None = None

    @classmethod
    def of(cls, measured: MeasuredMask) -> tuple[Self | None, list[ResultWarning]]:
        """A single volume has no function to measure, but its shape is checked all the same."""
        if (heart := Heart.of(measured.image, measured.mask, measured.labels)) is None:
            return None, []
        heart = heart.with_ends(measured.drawn, measured.chosen)
        is_beating = len(measured.drawn) > 1
        faults = shape_faults(heart, measured.omissions)
        if is_beating and (sound := _sound(heart, faults)):
            faults += motion_faults(heart, with_right=RIGHT_VENTRICLE in sound)
        warnings = [fault.warning for fault in faults if fault.severity >= Severity.REVIEW]
        if not is_beating:
            return None, warnings
        if measured.is_doubted or not (sound := _sound(heart, faults)):
            return cls(), warnings

        notes = [CHOSEN_ENDS] if heart.ends else []
        values = _function(heart, sound, _beat(measured, notes))
        values |= _indexed(values, measured, notes)
        fields: dict[str, Any] = {name: round(float(value), 2) for name, value in values.items()}
        if MYOCARDIUM in sound:
            fields |= _wall(heart, notes)
        for side, structure in SIDES.items():
            own = [x for x in faults if x.concerns(structure) and x.severity < Severity.VOID]
            caveat = " ".join(fault.message for fault in own)
            fields[f"{side}_caveat"] = caveat if caveat and structure in sound else None
        cardiac = cls(ed_phase=heart.ed, es_phase=heart.es, notes=notes, **fields)
        return cardiac, warnings + ([] if heart.ends else _few_phases(len(heart.labels)))

    def polar_maps(self) -> list[PolarMap]:
        maps = (q.WALL_ED, q.WALL_ES, q.WALL_THICKENING)
        return [x.replace(values=values) for x in maps if (values := getattr(self, x.name))]

    def caveat(self, group: Group) -> str | None:
        return {q.LV: self.lv_caveat, q.RV: self.rv_caveat}.get(group)

    def key_phases(self) -> list[Phase]:
        if self.ed_phase is None or self.es_phase is None:
            return []
        return [
            Phase(number=self.ed_phase, name="ed", title="end-diastole", code=q.END_DIASTOLE),
            Phase(number=self.es_phase, name="es", title="end-systole", code=q.END_SYSTOLE),
        ]

    def main_label(self, labels: Sequence[Label]) -> Label | None:
        return next((label for label in labels if label.structure == LEFT_VENTRICLE), None)

    def doubts(self, label: Label) -> bool:
        values = {
            LEFT_VENTRICLE: self.lv_edv_ml,
            RIGHT_VENTRICLE: self.rv_edv_ml,
            MYOCARDIUM: self.lv_mass_g,
        }
        return values.get(label.structure or "", 0) is None

    def remarks(self) -> list[str]:
        return [self.conventions, *(self.notes or ())]


def _sound(heart: Heart, faults: Sequence[Fault]) -> set[str]:
    """The structures whose numbers no fault voids."""
    grave = [fault for fault in faults if fault.severity == Severity.VOID]
    return {name for name in heart.values if not any(fault.concerns(name) for fault in grave)}


def _beat(measured: MeasuredMask, notes: list[str]) -> Beat | None:
    if not (beat := Beat.of(measured.image, measured.vitals.heart_rate_bpm)):
        notes.append(
            "Cardiac output and peak rates need the heart rate. The header has none, or one that "
            "its trigger times contradict."
        )
    return beat


def _function(heart: Heart, sound: Collection[str], beat: Beat | None) -> dict[str, float]:
    values = {"heart_rate_bpm": 60 / beat.length_s} if beat else {}
    for side in (side for side, structure in SIDES.items() if structure in sound):
        curve_ml = heart.curve_ml(SIDES[side])
        edv_ml, esv_ml = curve_ml[[heart.ed, heart.es]]
        own = {"edv_ml": edv_ml, "esv_ml": esv_ml, "sv_ml": edv_ml - esv_ml}
        own["ef_percent"] = 100 * (1 - esv_ml / edv_ml)
        if beat:
            own["output_l_min"] = own["sv_ml"] / 1000 * values["heart_rate_bpm"]
        if beat and has_whole_curve(heart, SIDES[side]):
            own["peak_ejection_ml_s"], own["peak_filling_ml_s"] = beat.peak_rates_ml_s(curve_ml)
        values |= {f"{side}_{name}": value for name, value in own.items()}
    if MYOCARDIUM in sound:
        values["lv_mass_g"] = round(heart.curve_ml(MYOCARDIUM)[heart.ed] * MYOCARDIUM_G_PER_ML, 1)
    return values


def _indexed(
    values: dict[str, float], measured: MeasuredMask, notes: list[str]
) -> dict[str, float]:
    try:
        bsa_m2, fault = measured.vitals.surface_m2(measured.image), "The header lacks one."
    except InputError as error:
        bsa_m2, fault = None, f"The header's cannot be right. {error}"
    if bsa_m2 is None:
        notes.append(f"Indexed values need the patient's height and weight. {fault}")
        return {}
    if not measured.vitals.bsa_m2:
        notes.append("Body surface area is by Mosteller's formula.")
    indexed = {f"{name}_m2": x / bsa_m2 for name, x in values.items() if name.endswith(INDEXABLE)}
    return indexed | {"bsa_m2": bsa_m2}


def _wall(heart: Heart, notes: list[str]) -> dict[str, list[float]]:
    if (wall := wall_of(heart)) is None:
        notes.append(
            "Wall thickness needs a right ventricle to find the septum by, a heart that narrows to "
            "its apex, and three slices with wall all round."
        )
        return {}
    notes.append(
        "Wall thickness is each AHA segment's mean, within the slices that have wall all round."
    )
    if not wall.is_oriented:
        notes.append(
            "Neither the header nor the heart's shape says which wall is anterior, so the "
            "bullseye may be upside down."
        )
    thickening = 100 * (wall.es_mm / wall.ed_mm - 1)
    values = {q.WALL_ED: wall.ed_mm, q.WALL_ES: wall.es_mm, q.WALL_THICKENING: thickening}
    return {polar_map.name: each.round(1).tolist() for polar_map, each in values.items()}


def _few_phases(phases: int) -> list[ResultWarning]:
    if phases == 2:
        message = "The two phases are taken to be end-diastole and end-systole."
        return [ResultWarning(code="two_phases", message=message)]
    message = f"{phases} phases may miss end-systole, and so lower the ejection fraction."
    return [ResultWarning(code="few_phases", message=message)] * (phases < FULL_CYCLE_PHASES)
