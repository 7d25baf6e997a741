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


def is_placeholder(name: str) -> bool:
    """Whether a name, such as `label_2` or `foreground`, says nothing of what it labels."""
    pattern = (
        r"(label|class|mask|seg(ment(ation)?)?|roi|foreground|fg|object|target|[a-z])?[\W\d_]*"
    )
    return bool(re.fullmatch(pattern, name.casefold()))


def names_lesions(name: str) -> bool:
    return bool(re.search(lesions.NAMES, name.casefold()))
