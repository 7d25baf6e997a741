"""What a label's name says of it. It is asked only where a label enters Segwright."""

import re

from segwright_shared.vocabulary import heart, lesions
from segwright_shared.vocabulary.codes import ANATOMY, Code, Structure
from segwright_shared.vocabulary.sides import WORDS, side_named, words_of

STRUCTURES = {
    **heart.STRUCTURES,
    **lesions.STRUCTURES,
    "hippocampus": Structure("hippocampus", ANATOMY, Code("5366008", "SCT", "Hippocampus")),
}


def structure_named(name: str) -> str | None:
    words = "_".join(name.casefold().replace("-", " ").split())
    return next((key for key, each in STRUCTURES.items() if re.fullmatch(each.names, words)), None)


def name_key(name: str) -> str:
    """Equal for spellings of one name: `Parotid_L` and `left parotid`, or `LV` and its words."""
    words, side = words_of(name), side_named(name)
    if (structure := structure_named("_".join(words))) in heart.STRUCTURES:
        return str(structure)
    if side:
        words = [word for word in words if not re.fullmatch(WORDS[side], word)]
    signs = re.findall(r"\+|-$", name)  # PTV+3 is not PTV-3.
    key = "".join([*words, *signs]).replace("tumour", "tumor").replace("oesoph", "esoph")
    return f"{key.replace(side, '')} {side}" if side else key or name


def is_placeholder(name: str) -> bool:
    """Whether a name, such as `label_2` or `foreground`, says nothing of what it labels."""
    pattern = (
        r"(label|class|mask|seg(ment(ation)?)?|roi|foreground|fg|object|target|[a-z])?[\W\d_]*"
    )
    return bool(re.fullmatch(pattern, name.casefold()))


def names_lesions(name: str) -> bool:
    return bool(re.search(lesions.NAMES, name.casefold()))
