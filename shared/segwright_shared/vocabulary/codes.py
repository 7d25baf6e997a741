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

UNITS = {
    "ml": Code("ml", "UCUM", "milliliter"),
    "%": Code("%", "UCUM", "percent"),
    "g": Code("g", "UCUM", "gram"),
    "": Code("1", "UCUM", "no units"),
}
