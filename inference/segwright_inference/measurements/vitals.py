"""A patient's size and heart rate: as a caller gives them, or from the scan's header."""

import math
from contextlib import suppress
from dataclasses import dataclass

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume

RANGES = {
    "height_cm": ("height", "cm", 30, 250),
    "weight_kg": ("weight", "kg", 0.5, 400),
    "bsa_m2": ("body surface area", "square metres", 0.05, 4),
    "heart_rate_bpm": ("heart rate", "beats a minute", 25, 220),
}
GIVEN_BMI_RANGE = (7, 120)
HEADER_BMI_RANGE = (11, 55)  # Narrower, since it must catch pounds and placeholders.


@dataclass(frozen=True)
class Vitals:
    """What is None is taken from the scan's header. `bsa_m2` overrides height and weight."""

    height_cm: float | None = None
    weight_kg: float | None = None
    bsa_m2: float | None = None
    heart_rate_bpm: float | None = None

    def __post_init__(self) -> None:
        for name, (title, unit, least, most) in RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise InputError(f"A {title} of {value:g} is outside {least} to {most} {unit}.")
        self._check_bmi(*GIVEN_BMI_RANGE)

    def surface_m2(self, image: Volume) -> float | None:
        """By Mosteller's formula. It raises `InputError` where the header cannot be right."""
        if self.bsa_m2:
            return self.bsa_m2
        size = header_number(image, "PatientSize")  # In metres, though some write centimetres.
        height_cm = self.height_cm or (size if size >= RANGES["height_cm"][2] else 100 * size)
        weight_kg = self.weight_kg or header_number(image, "PatientWeight")
        if not (height_cm and weight_kg):
            return None
        if not (self.height_cm and self.weight_kg):
            Vitals(height_cm, weight_kg)._check_bmi(*HEADER_BMI_RANGE)
        return math.sqrt(height_cm * weight_kg / 3600)

    def _check_bmi(self, least: float, most: float) -> None:
        if self.height_cm and self.weight_kg:
            bmi = self.weight_kg / (self.height_cm / 100) ** 2
            if not least <= bmi <= most:
                raise InputError(f"The height and weight make a body mass index of {bmi:.0f}.")


FROM_HEADER = Vitals()


def header_number(image: Volume, keyword: str) -> float:
    """0 where the image is not DICOM, or has no such number."""
    with suppress(Exception):  # pydicom converts a value only now, and a damaged one in many ways.
        if math.isfinite(number := float(getattr(image, "attributes", {})[keyword].value)):
            return number
    return 0
