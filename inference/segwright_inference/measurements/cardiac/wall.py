"""The left ventricle's wall thickness in the AHA's 16 segments."""

from typing import NamedTuple

import numpy as np

from segwright_inference.measurements.cardiac.heart import Heart, grown
from segwright_shared.vocabulary.heart import (
    AHA_RINGS,
    LEFT_VENTRICLE,
    MYOCARDIUM,
    RIGHT_VENTRICLE,
    STRUCTURES,
)

LEAST_ENCLOSED = 0.9  # A slice through the outflow tract has no whole ring, and is not measured.
LEAST_TAPER = 0.02
CONTACT_MM = 3
SURE_TWIST = np.radians(10)
"""A heart twists by about 30 degrees. An oblique header's handedness is worth this much."""
AXIS_COSINE = 0.999  # No short axis runs along a patient's own, so such a header is a placeholder.


class Wall(NamedTuple):
    """Each segment's thickness. Unless `is_oriented`, anterior and inferior may be swapped."""

    ed_mm: np.ndarray
    es_mm: np.ndarray
    is_oriented: bool


def wall_of(heart: Heart) -> Wall | None:
    """None without a septum, an end that is narrower, and a whole ring in each third."""
    if heart.values.keys() != STRUCTURES.keys() or heart.taper < LEAST_TAPER:
        return None
    ed_slices, es_slices = _rings(heart, heart.ed), _rings(heart, heart.es)
    if min(len(ed_slices), len(es_slices)) < len(AHA_RINGS):
        return None
    if (septum := _septum(heart, ed_slices)) is None:
        return None
    # Seen from the apex, the anterior wall is a quarter turn clockwise from the septum.
    handedness = np.sign(np.linalg.det(heart.axes_mm))
    is_oblique = np.abs(heart.normal).max() < AXIS_COSINE
    evidence = _twist(heart, septum) + handedness * SURE_TWIST * (1 if is_oblique else 0.1)
    sense = 1 if evidence > 0 else -1
    ed_mm = _segments_mm(heart, heart.ed, ed_slices, septum, sense)
    es_mm = _segments_mm(heart, heart.es, es_slices, septum, sense)
    return Wall(ed_mm, es_mm, abs(evidence) > SURE_TWIST / 2) if ed_mm.all() else None


def _rings(heart: Heart, phase: int) -> np.ndarray:
    """The slices that have wall all round. At the apex, it may have closed over the cavity."""
    cavity_ml = heart.slices_ml[LEFT_VENTRICLE]
    walled, outline = heart.enclosure(phase)
    is_ring = (walled >= LEAST_ENCLOSED * outline) & (heart.slices_ml[MYOCARDIUM][phase] > 0)
    return np.flatnonzero(is_ring & (cavity_ml[heart.ed] > 0) & (cavity_ml[phase].cumsum() > 0))


def _turns(heart: Heart, plane: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """From the cavity's centre to each pixel `inside`, as a complex number of length 1."""
    core = plane == heart.values[LEFT_VENTRICLE]
    centre = np.argwhere(core if core.any() else plane == heart.values[MYOCARDIUM]).mean(axis=0)
    down, across = ((np.argwhere(inside) - centre) * heart.pixel_mm).T
    return np.exp(1j * np.arctan2(across, down))


def _septum(heart: Heart, slices: np.ndarray) -> complex | None:
    """The direction midway between the right ventricle's two insertions, in the middle slices.

    At the base, the outflow tract draws the anterior insertion forwards.
    """
    planes = heart.labels[heart.ed, slices[len(slices) // 4 : len(slices) - len(slices) // 4]]
    near = planes == heart.values[MYOCARDIUM]
    for _ in range(round(CONTACT_MM / heart.pixel_mm.min()) or 1):
        near = grown(near)
    total = 0j
    for plane, contact in zip(
        planes, near & (planes == heart.values[RIGHT_VENTRICLE]), strict=True
    ):
        if contact.any():
            turns = _turns(heart, plane, contact)
            insertions = np.percentile(np.angle(turns * turns.sum().conjugate()), (2, 98))
            total += turns.sum() * np.exp(1j * insertions.mean())
    return total / abs(total) if total else None


def _twist(heart: Heart, septum: complex) -> float:
    """The angle by which the right ventricle turns around the left, from the base to the apex.

    It turns from the anterior wall to the inferior one, which tells them apart in a mirrored file.
    """
    rights = heart.inside(RIGHT_VENTRICLE, heart.ed)
    held = np.flatnonzero(rights.any(axis=(1, 2)) & (heart.slices_ml[LEFT_VENTRICLE][heart.ed] > 0))
    if len(held) < 3:
        return 0
    angles = [np.angle(_turns(heart, heart.labels[heart.ed, k], rights[k]) / septum) for k in held]
    weights = np.sqrt([len(each) for each in angles])
    return np.polyfit(held, [each.mean() for each in angles], 1, w=weights)[0] * np.ptp(held)


def _segments_mm(
    heart: Heart, phase: int, slices: np.ndarray, septum: complex, sense: int
) -> np.ndarray:
    """A sector of angle a and area A has the radius sqrt(2 A / a), to a fraction of a pixel.

    The wall is the radius with it, less the radius without. A slice counts towards each ring by its
    overlap with that third of the ventricle.
    """
    thirds = np.linspace(0, len(slices), len(AHA_RINGS) + 1)
    segments_mm = [np.zeros(len(codes)) for codes in AHA_RINGS]
    for place, plane in enumerate(heart.labels[phase, slices]):
        cavity = plane == heart.values[LEFT_VENTRICLE]
        whole = cavity | (plane == heart.values[MYOCARDIUM])
        from_anterior = sense * np.angle(_turns(heart, plane, whole) / septum) / (2 * np.pi) + 0.25
        overlaps = np.diff(np.clip(thirds, place, place + 1)) / thirds[1]
        for ring_mm, overlap in zip(segments_mm, overlaps, strict=True):
            count = len(ring_mm)
            sectors = np.round(from_anterior * count).astype(int) % count
            pixels = (
                np.bincount(sectors, minlength=count),
                np.bincount(sectors, cavity[whole], count),
            )
            outer_mm, inner_mm = np.sqrt(np.array(pixels) * heart.pixel_mm.prod() * count / np.pi)
            ring_mm += overlap * (outer_mm - inner_mm)
    return np.concatenate(segments_mm)
