"""Coded concepts as plain data, so that naming one does not import pydicom."""

from typing import NamedTuple


class Code(NamedTuple):
    value: str
    scheme: str
    meaning: str


class Structure(NamedTuple):
    """`names` is a pattern for a label's whole name, in lower case with `_` between words."""

    names: str
    category: Code
    code: Code


ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
ABNORMALITY = Code("49755003", "SCT", "Morphologically Abnormal Structure")
TISSUE = Code("85756007", "SCT", "Tissue")
VOLUME = Code("118565006", "SCT", "Volume")
CYCLE_POINT = Code("272518008", "SCT", "Cardiac Cycle Point")

UNITS = {
    "ml": Code("ml", "UCUM", "milliliter"),
    "%": Code("%", "UCUM", "percent"),
    "g": Code("g", "UCUM", "gram"),
    "mm": Code("mm", "UCUM", "millimeter"),
    "m2": Code("m2", "UCUM", "square meter"),
    "ml/m2": Code("ml/m2", "UCUM", "milliliter per square meter"),
    "g/m2": Code("g/m2", "UCUM", "gram per square meter"),
    "ml/s": Code("ml/s", "UCUM", "milliliter per second"),
    "l/min": Code("l/min", "UCUM", "liter per minute"),
    "l/min/m2": Code("l/min/m2", "UCUM", "liter per minute per square meter"),
    "bpm": Code("{H.B.}/min", "UCUM", "BPM"),
    "": Code("1", "UCUM", "no units"),
}
