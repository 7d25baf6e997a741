"""What a label's name says of it. It is asked only where a label enters Segwright."""

import re

from segwright_shared.vocabulary import heart, lesions
from segwright_shared.vocabulary.codes import ANATOMY, Code, Structure

STRUCTURES = {
    **heart.STRUCTURES,
    **lesions.STRUCTURES,
    "hippocampus": Structure("hippocampus", ANATOMY, Code("5366008", "SCT", "Hippocampus")),
}


def name_key(name: str) -> str:
    """Equal for two names of one label, such as `LV` and `Left ventricle`."""
    return structure_named(name) or _words(name)


def _words(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def structure_named(name: str) -> str | None:
    words = _words(name)
    return next((key for key, each in STRUCTURES.items() if re.fullmatch(each.names, words)), None)


def is_placeholder(name: str) -> bool:
    """Whether a name, such as `label_2` or `foreground`, says nothing of what it labels."""
    pattern = (
        r"(label|class|mask|seg(ment(ation)?)?|roi|foreground|fg|object|target|[a-z])?[\W\d_]*"
    )
    return bool(re.fullmatch(pattern, name.casefold()))


def names_lesions(name: str) -> bool:
    return bool(re.search(lesions.NAMES, name.casefold()))
