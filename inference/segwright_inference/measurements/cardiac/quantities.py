"""What is measured of a heart: each quantity's title, unit and DICOM code."""

from dataclasses import replace

from segwright_inference.measurements.analysis import Group, PolarMap, Quantity
from segwright_shared.vocabulary.codes import CYCLE_POINT, Code
from segwright_shared.vocabulary.heart import AHA_RINGS, LEFT_VENTRICLE, RIGHT_VENTRICLE, STRUCTURES

LV = Group(id="left_ventricle function", title="LV", site=STRUCTURES[LEFT_VENTRICLE].code)
RV = Group(id="right_ventricle function", title="RV", site=STRUCTURES[RIGHT_VENTRICLE].code)
PATIENT = Group(id="patient", title="Patient")

END_DIASTOLE = Code("416190007", "SCT", "End diastole")
END_SYSTOLE = Code("416430001", "SCT", "End Systole")
SURFACE = Code("8277-6", "LN", "Body Surface Area")
INDEX = Code("121425", "DCM", "Index")
THICKNESS = Code("122445", "DCM", "Wall Thickness")
FLOW, INDEXED = "Output and rates", "Indexed to body surface area"


def _of_both(title: str, unit: str, code: Code, section: str | None) -> tuple[Quantity, Quantity]:
    left = Quantity(title, unit, code, LV, section=section, general_code=code)
    return left, replace(left, group=RV)


def _indexed(quantity: Quantity, code: Code | None = None) -> Quantity:
    """Without a `code` of its own, it has the quantity's and says what that is divided by."""
    return replace(
        quantity,
        title=code.meaning.capitalize() if code else quantity.title,
        unit=f"{quantity.unit}/m2",
        section=INDEXED,
        code=code or quantity.code,
        modifiers=() if code else ((INDEX, SURFACE),),
        general_code=None,
    )


LV_EDV = Quantity(
    "End-diastolic volume", "ml", Code("8821-1", "LN", "Left Ventricular ED Volume"), LV
)
RV_EDV = replace(LV_EDV, code=Code("8822-9", "LN", "Right Ventricular ED Volume"), group=RV)
LV_ESV = Quantity(
    "End-systolic volume", "ml", Code("8823-7", "LN", "Left Ventricular ES Volume"), LV
)
RV_ESV = replace(LV_ESV, code=Code("8824-5", "LN", "Right Ventricular ES Volume"), group=RV)
LV_SV, RV_SV = _of_both("Stroke volume", "ml", Code("90096001", "SCT", "Stroke Volume"), None)
LV_EF = Quantity(
    "Ejection fraction",
    "%",
    Code("8811-2", "LN", "Left Ventricular Ejection Fraction"),
    LV,
    headline=True,
    general_code=Code("70822001", "SCT", "Cardiac ejection fraction"),
)
RV_EF = replace(LV_EF, code=Code("8818-7", "LN", "Right Ventricular Ejection Fraction"), group=RV)
LV_MASS = Quantity("Myocardial mass", "g", Code("18087-7", "LN", "Left Ventricle Mass"), LV)

LV_CO, RV_CO = _of_both("Cardiac output", "l/min", Code("82799009", "SCT", "Cardiac Output"), FLOW)
LV_PER, RV_PER = _of_both(
    "Peak ejection rate", "ml/s", Code("122616", "DCM", "Peak Ejection Rate"), FLOW
)
LV_PFR, RV_PFR = _of_both(
    "Peak filling rate", "ml/s", Code("122618", "DCM", "Peak Filling Rate"), FLOW
)

LV_EDVI, RV_EDVI, LV_ESVI, RV_ESVI, LV_MI = map(_indexed, (LV_EDV, RV_EDV, LV_ESV, RV_ESV, LV_MASS))
LV_SVI, RV_SVI = (_indexed(sv, Code("277381004", "SCT", "Stroke Index")) for sv in (LV_SV, RV_SV))
LV_CI, RV_CI = (_indexed(co, Code("54993008", "SCT", "Cardiac Index")) for co in (LV_CO, RV_CO))

RATE = Quantity("Heart rate", "bpm", Code("8867-4", "LN", "Heart rate"), PATIENT, section="Vitals")
BSA = Quantity("Body surface area", "m2", SURFACE, PATIENT, section="Vitals")

WALL_ED = PolarMap(
    name="wall_ed_mm",
    title="Wall thickness at end-diastole",
    unit="mm",
    code=THICKNESS,
    modifiers=((CYCLE_POINT, END_DIASTOLE),),
    scale=(0, 20),
    sides=("anterior", "septal", "inferior", "lateral"),
    rings=tuple(map(len, AHA_RINGS)),
    regions=tuple(" ".join(code.meaning.split()[2:4]) for ring in AHA_RINGS for code in ring),
    sites=tuple(code for ring in AHA_RINGS for code in ring),
)
WALL_ES = WALL_ED.replace(
    name="wall_es_mm",
    title="Wall thickness at end-systole",
    modifiers=((CYCLE_POINT, END_SYSTOLE),),
)
WALL_THICKENING = WALL_ED.replace(
    name="wall_thickening_percent",
    title="Wall thickening",
    unit="%",
    code=Code("59092-7", "LN", "% Thickening"),
    modifiers=(),
    scale=(0, 100),
)
