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

# The American Heart Association's segments 1 to 16 (Cerqueira et al., Circulation 2002), in rings
# from the base. Each ring starts at the anterior wall and goes on through the septum.
AHA_RINGS = tuple(
    tuple(Code(value, "SCT", f"left ventricle {level} {side} segment") for side, value in ring)
    for level, ring in {
        "basal": (
            ("anterior", "264850008"),
            ("anteroseptal", "396482007"),
            ("inferoseptal", "396646008"),
            ("inferior", "264846001"),
            ("inferolateral", "396652009"),
            ("anterolateral", "396654005"),
        ),
        "mid": (
            ("anterior", "264848000"),
            ("anteroseptal", "396647004"),
            ("inferoseptal", "396649001"),
            ("inferior", "264847005"),
            ("inferolateral", "396655006"),
            ("anterolateral", "396656007"),
        ),
        "apical": (
            ("anterior", "264844003"),
            ("septal", "264845002"),
            ("inferior", "264849008"),
            ("lateral", "264853005"),
        ),
    }.items()
)

# From base to apex in LPS: to the left, to the front and down. Hearts vary by some 25 degrees,
# and an axial, coronal or sagittal normal is at least 50 degrees away.
LONG_AXIS = np.array([0.64, -0.60, -0.48])
SHORT_AXIS_COSINE = 0.7
DISTANT_BODY_PARTS = ("BRAIN", "HEAD", "NECK", "SKULL", "KNEE", "PELVIS", "PROSTATE", "SPINE")


def is_short_axis(normal: np.ndarray) -> bool:
    """Whether slices with this unit normal, in LPS, cut across the usual heart's long axis."""
    return bool(abs(normal @ LONG_AXIS) > SHORT_AXIS_COSINE)


def apex_side(normal: np.ndarray) -> int:
    """1 if this unit normal, in RAS, points to the usual heart's apex; -1 to its base; else 0."""
    normal_lps = normal * (-1, -1, 1)
    return int(np.sign(normal_lps @ LONG_AXIS)) if is_short_axis(normal_lps) else 0


def is_told_by_shape(structures: Set[str | None]) -> bool:
    """Whether these labels' heart is known in any pose. Two bare ventricles may be the brain's."""
    return MYOCARDIUM in structures or not {LEFT_VENTRICLE, RIGHT_VENTRICLE} <= structures
