"""What a label's name says of it. Only `dataset add` and the migrations ask."""

import re

from segwright_shared.vocabulary import heart, lesions
from segwright_shared.vocabulary.codes import ANATOMY, Code, Structure

STRUCTURES = {
    **heart.STRUCTURES,
    **lesions.STRUCTURES,
    "hippocampus": Structure("hippocampus", ANATOMY, Code("5366008", "SCT", "Hippocampus")),
}


def structure_named(name: str) -> str | None:
    words = "_".join(name.casefold().replace("-", " ").split())
    return next((key for key, each in STRUCTURES.items() if re.fullmatch(each.names, words)), None)


def names_lesions(name: str) -> bool:
    return bool(re.search(lesions.NAMES, name.casefold()))
