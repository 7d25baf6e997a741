"""The length of a cine's beat, and how fast a ventricle empties and fills."""

from typing import NamedTuple, Self

import numpy as np

from segwright_inference.measurements.vitals import RANGES, header_number
from segwright_shared.geometry.volume import Volume

FULL_CYCLE_PHASES = 10
COVERED_RANGE = (0.7, 1.15)  # Of a beat, by its phases. Prospective gating leaves out its end.
HARMONICS = 6
NIFTI_TIME_UNITS_S = {8: 1, 16: 1e-3, 24: 1e-6}


class Beat(NamedTuple):
    """`step_s` is the time from one phase to the next."""

    length_s: float
    step_s: float

    @classmethod
    def of(cls, image: Volume, given_bpm: float | None) -> Self | None:
        """None where the scan gives no timing, or its heart rate contradicts its trigger times."""
        phases = len(image.phases)
        # A few phases may have been picked from a longer cine, so their times do not span it.
        step_s = _step_s(image) if phases >= FULL_CYCLE_PHASES else 0
        stated_s = [60 / given_bpm] if given_bpm else _stated_lengths_s(image)
        for length_s in stated_s or filter(_is_beat, [phases * step_s]):
            if COVERED_RANGE[0] <= phases * step_s / length_s <= COVERED_RANGE[1]:
                return cls(length_s, min(step_s, length_s / phases))
        if stated_s and (given_bpm or not step_s):
            return cls(stated_s[0], stated_s[0] / phases)
        return None

    def peak_rates_ml_s(self, curve_ml: np.ndarray) -> tuple[float, float]:
        """Of ejection and of filling: the steepest slopes of a Fourier series fitted to the curve.

        Differences between phases would follow the mask's jitter, and grow with their number. Where
        the phases stop short of the beat's end, a straight line closes the curve for the fit.
        """
        times_s = np.arange(0, self.length_s - self.step_s / 2, self.step_s)
        scanned_s = times_s[: len(curve_ml)]
        closed_ml = np.interp(times_s, scanned_s, curve_ml, period=self.length_s)
        speeds = 2 * np.pi / self.length_s * np.arange(1, min(HARMONICS, len(curve_ml) // 3) + 1)
        angles = np.outer(times_s, speeds)
        terms = np.column_stack([np.ones(len(times_s)), np.cos(angles), np.sin(angles)])
        cosines, sines = np.linalg.lstsq(terms, closed_ml)[0][1:].reshape(2, -1)
        angles = np.outer(np.linspace(-0.5, len(curve_ml) - 0.5, 200) * self.step_s, speeds)
        slopes = np.cos(angles) @ (sines * speeds) - np.sin(angles) @ (cosines * speeds)
        return -slopes.min(), slopes.max()


def _stated_lengths_s(image: Volume) -> list[float]:
    lengths_s = [
        header_number(image, "NominalInterval") / 1000,
        header_number(image, "CardiacRRIntervalSpecified") / 1000,
        60 / (header_number(image, "HeartRate") or np.inf),
    ]
    return list(filter(_is_beat, lengths_s))


def _is_beat(length_s: float) -> bool:
    *_, slowest_bpm, fastest_bpm = RANGES["heart_rate_bpm"]
    return 60 / fastest_bpm <= length_s <= 60 / slowest_bpm


def _step_s(image: Volume) -> float:
    """0 where it is not known. Each slice of a DICOM cine has its own beats, so take the median."""
    if stack := getattr(image, "stack", None):
        phases = len(image.phases)
        usual = (scan for scan in stack.slices if len(scan) == phases)
        spans_ms = [scan[-1].trigger_ms - scan[0].trigger_ms for scan in usual]
        return float(np.median(spans_ms)) / 1000 / (phases - 1)
    if image.header is None:
        return 0
    unit_s = NIFTI_TIME_UNITS_S.get(int(image.header["xyzt_units"]) & 56, 0)
    step = float(np.nan_to_num(image.header["pixdim"][4]))
    return 0 if step == 1 else unit_s * step  # 1 is what a writer puts when it does not know.
