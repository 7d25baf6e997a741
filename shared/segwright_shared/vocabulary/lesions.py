"""Lesions: what they are called, and which voxels make up one."""

import numpy as np

from segwright_shared.vocabulary.codes import ABNORMALITY, Code, Structure

NAMES = (
    "l(e|é|ä|ae)si[oó]n|wm[hl]|hyperintens|tumou?r|metasta|cancer|carcinom|sarcom|gliom|lymphom"
    "|meningiom|nodul|cyst(?!ic)|polyp|plaque|infarct|stroke|ha?emorrhag|bleed|lacune|aneurysm"
    "|calcification|(?<![a-z])(gtv[a-z]?|mets?|mass(es)?|hcc|ms|foc(us|i))(?![a-z])"
)
"""A pattern for part of a label's name."""

LESION = Code("52988006", "SCT", "Lesion")
STRUCTURES = {
    "white_matter_hyperintensity": Structure(
        ".*(wmh|hyperintens).*",
        ABNORMALITY,
        Code("110702", "DCM", "White Matter T2 Hyperintensity"),
    )
}


def numbered_lesions(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Each voxel's lesion from 1, and their count. Voxels that touch at a corner are one lesion."""
    from scipy import ndimage

    return ndimage.label(mask, np.ones((3, 3, 3)))
