"""The heart: what its parts are called, and how it lies in a patient."""

from collections.abc import Set

import numpy as np

from segwright_shared.vocabulary.codes import ANATOMY, Code, Structure

LEFT_VENTRICLE, RIGHT_VENTRICLE, MYOCARDIUM = "left_ventricle", "right_ventricle", "myocardium"
STRUCTURES = {
    LEFT_VENTRICLE: Structure(
        "left_ventricle|lv", ANATOMY, Code("87878005", "SCT", "Left ventricle")
    ),
    RIGHT_VENTRICLE: Structure(
        "right_ventricle|rv", ANATOMY, Code("53085002", "SCT", "Right ventricle")
    ),
    MYOCARDIUM: Structure(
        "(lv_)?myocardium|myo|mlv", ANATOMY, Code("49848007", "SCT", "Left ventricle myocardium")
    ),
}

# From base to apex in LPS: to the left, to the front and down. Hearts vary by some 25 degrees,
# and an axial, coronal or sagittal normal is at least 50 degrees away.
LONG_AXIS = np.array([0.64, -0.60, -0.48])
SHORT_AXIS_COSINE = 0.7
DISTANT_BODY_PARTS = ("BRAIN", "HEAD", "NECK", "SKULL", "KNEE", "PELVIS", "PROSTATE", "SPINE")


def is_short_axis(normal: np.ndarray) -> bool:
    """Whether slices with this unit normal, in LPS, cut across the usual heart's long axis."""
    return bool(abs(normal @ LONG_AXIS) > SHORT_AXIS_COSINE)


def is_told_by_shape(structures: Set[str | None]) -> bool:
    """Whether these labels' heart is known in any pose. Two bare ventricles may be the brain's."""
    return MYOCARDIUM in structures or not {LEFT_VENTRICLE, RIGHT_VENTRICLE} <= structures
