"""Whether a mask has the shape of a whole heart.

The limits leave room around the expert masks of ACDC and M&Ms that we checked them on.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from segwright_inference.measurements.cardiac.base import base_faults
from segwright_inference.measurements.cardiac.faults import TITLES, Fault, Severity, severity_of
from segwright_inference.measurements.cardiac.heart import Heart
from segwright_shared.geometry.bounds import bounding_box
from segwright_shared.io.study import Omission
from segwright_shared.vocabulary.heart import LEFT_VENTRICLE, MYOCARDIUM, RIGHT_VENTRICLE

VENTRICLE_RANGE_ML = (5, 900)  # A newborn's holds about 8 ml.
WALL_TO_CAVITY_RANGE = (0.2, 15)  # ACDC: 0.39 to 9.0.
LEAST_ENCLOSED = 0.7  # Of the cavity's outline, by myocardium. ACDC: at least 0.99.
LEAST_RIGHT_TO_LEFT = 0.12  # At end-diastole.
OPEN_END = 0.6  # Of the widest slice's area. Most stacks begin so; in ACDC none ends above 0.57.
LEAST_LENGTH = 0.85  # Of the cavity's diameter. ACDC: at least 0.93.
STEPS_MM = (13, 15, 22)
"""By severity. With every other slice, the right ventricle's ejection fraction is 9 points out."""
LEAST_SLICES = 4
EDGE_PIXELS = 2  # A network may leave the last pixel out.
EDGE_CONTACTS = (0.02, 0.05, 0.1)
"""By severity: the area that touches the image's edge, over a face of a cube of equal volume."""
GAP_DEPTH = 0.25  # Of the lesser of the slices on either side.
GAP_SHARES = (0.02, 0.05, 0.08)
"""By severity: the volume that a gap lacks, over the ventricle's largest."""


def shape_faults(heart: Heart, omissions: Sequence[Omission] = ()) -> list[Fault]:
    """Once the left ventricle's numbers are void, nothing else is worth a word."""
    if fault := _no_heart(heart):
        return [fault]
    faults = [
        *_left_out(heart, omissions),
        *_sparse(heart),
        *_cut(heart),
        *_stops_short(heart),
        *base_faults(heart),
        *_gaps(heart),
        *_odd_right(heart),
    ]
    fatal = (x for x in faults if (x.structure, x.severity) == (LEFT_VENTRICLE, Severity.VOID))
    return [first] if (first := next(fatal, None)) else faults


def _no_heart(heart: Heart) -> Fault | None:
    cavity_ml = heart.curve_ml(LEFT_VENTRICLE)[heart.ed]
    if not VENTRICLE_RANGE_ML[0] <= cavity_ml <= VENTRICLE_RANGE_ML[1]:
        return _not_found(f"the left ventricle has {cavity_ml:.0f} ml")
    if MYOCARDIUM not in heart.values:
        return None
    wall_ml = heart.curve_ml(MYOCARDIUM)[heart.ed]
    if not WALL_TO_CAVITY_RANGE[0] <= wall_ml / cavity_ml <= WALL_TO_CAVITY_RANGE[1]:
        return _not_found(
            f"{cavity_ml:.0f} ml of left ventricle has {wall_ml:.0f} ml of myocardium"
        )
    walled, outline = np.sum(heart.enclosure(heart.ed), axis=1)
    if (share := walled / max(outline, 1)) < LEAST_ENCLOSED:
        return _not_found(f"myocardium surrounds only {share:.0%} of the left ventricle")
    return None


def _not_found(sign: str) -> Fault:
    message = f"No plausible heart was found: {sign}. Is this a short-axis MRI of the heart?"
    return Fault("no_heart", message)


def _left_out(heart: Heart, omissions: Sequence[Omission]) -> Iterator[Fault]:
    for omission, (structure, ml) in itertools.product(omissions, heart.slices_ml.items()):
        numbers = {heart.slice_number(int(k)) for k in np.flatnonzero(ml.any(axis=0))}
        if met := numbers.intersection(index + 1 for index in omission.slices):
            message = (
                f"The {TITLES[structure]} reaches slice {min(met)}, where series "
                f"{omission.series} was left out, so its volume is not known."
            )
            yield Fault("slices_left_out", message, structure)


def _sparse(heart: Heart) -> Iterator[Fault]:
    count = np.count_nonzero(heart.slices_ml[LEFT_VENTRICLE][heart.ed])
    if severity := severity_of(heart.step_mm, STEPS_MM):
        message = (
            f"The slices are {heart.step_mm:.0f} mm apart, and {count} of them cross the left "
            "ventricle. Volumes need a whole stack, with slices about 10 mm apart."
        )
        severity = severity if count >= LEAST_SLICES else Severity.VOID
        yield Fault("sparse_slices", message, severity=severity)


def _stops_short(heart: Heart) -> Iterator[Fault]:
    areas_mm2 = heart.slices_ml[LEFT_VENTRICLE][heart.ed] * 1000 / heart.step_mm
    length_mm = np.count_nonzero(areas_mm2) * heart.step_mm
    diameter_mm = 2 * np.sqrt(areas_mm2.max() / np.pi)
    if areas_mm2[[0, -1]].min() > OPEN_END * areas_mm2.max():
        sign = "it is still wide in both the first and the last slice"
    elif length_mm < LEAST_LENGTH * diameter_mm and areas_mm2[[0, -1]].any():
        sign = f"the slices hold {length_mm:.0f} mm of a cavity that is {diameter_mm:.0f} mm wide"
    else:
        if length_mm < LEAST_LENGTH * diameter_mm / 1.5:
            yield _not_found(f"the left ventricle is {length_mm:.0f} mm long")
        return
    message = f"The stack stops short of the whole left ventricle: {sign}. Send every slice."
    yield Fault("stack_incomplete", message)


def _cut(heart: Heart) -> Iterator[Fault]:
    rims = np.array([_rim(plane)[heart.box] for plane in heart.image[heart.ed]])
    for structure in heart.values:
        touching = np.count_nonzero(heart.inside(structure, heart.ed) & rims) / EDGE_PIXELS
        contact_mm2 = touching * heart.pixel_mm.mean() * heart.step_mm
        face_mm2 = 100 * heart.curve_ml(structure)[heart.ed] ** (2 / 3)
        if touching and (severity := severity_of(contact_mm2 / face_mm2, EDGE_CONTACTS)):
            message = f"The image's edge cuts the {TITLES[structure]}, so part of it is missing."
            is_noted = structure != MYOCARDIUM or severity == Severity.VOID
            yield Fault("cut_by_edge", message, structure if is_noted else LEFT_VENTRICLE, severity)


def _rim(plane: np.ndarray) -> np.ndarray:
    """The edge of what was scanned, which lies within the image where that has been padded."""
    rim, signal = np.zeros(plane.shape, bool), plane > plane.min()
    for axis, extent in enumerate(bounding_box(signal) or ()):
        lines, rim_lines = np.moveaxis(signal, axis, 0), np.moveaxis(rim, axis, 0)
        # Padding begins at a line that is full of signal, and empty air beside a body does not.
        start = extent.start if lines[extent.start].mean() > 0.5 else 0
        stop = extent.stop if lines[extent.stop - 1].mean() > 0.5 else len(lines)
        rim_lines[start : start + EDGE_PIXELS] = rim_lines[max(stop - EDGE_PIXELS, 0) : stop] = True
    return rim


def _gaps(heart: Heart) -> Iterator[Fault]:
    for structure in sorted(heart.values.keys() - {MYOCARDIUM}):
        ml = heart.slices_ml[structure][[heart.ed, heart.es]]
        before, after = np.maximum.accumulate(ml, 1), np.maximum.accumulate(ml[:, ::-1], 1)[:, ::-1]
        expected_ml = np.minimum(before, after)
        lacking_ml = np.where(ml < GAP_DEPTH * expected_ml, expected_ml - ml, 0)
        share = lacking_ml.sum(axis=1).max() / (ml.sum(axis=1).max() or 1)
        if severity := severity_of(share, GAP_SHARES):
            message = (
                f"The {TITLES[structure]} vanishes from slice "
                f"{heart.slice_number(lacking_ml.max(axis=0).argmax())}, between slices that hold "
                f"it. About {lacking_ml.sum(axis=1).max():.0f} ml may be missing."
            )
            yield Fault("slice_gap", message, structure, severity)


def _odd_right(heart: Heart) -> Iterator[Fault]:
    if RIGHT_VENTRICLE not in heart.values:
        return
    left_ml, right_ml = (heart.curve_ml(name).max() for name in (LEFT_VENTRICLE, RIGHT_VENTRICLE))
    if right_ml > VENTRICLE_RANGE_ML[1]:
        cause = "its mask has spread beyond it"
    elif len(heart.labels) > 1 and right_ml < LEAST_RIGHT_TO_LEFT * left_ml:
        cause = "most of it was not found"
    else:
        return
    message = f"The right ventricle has {right_ml:.0f} ml, so {cause}."
    yield Fault("implausible_right_ventricle", message, RIGHT_VENTRICLE)
