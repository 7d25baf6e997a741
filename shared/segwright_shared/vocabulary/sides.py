"""Which side of the patient a name says, in the usual spellings of several languages."""

import re
from typing import Literal

Side = Literal["left", "right"]

WORDS: dict[Side, str] = {
    "left": "l|lt|lft|lh|left|li|links|link(e[nrs]?)|gauche|izq|izquierd[ao]|esq|esquerd[ao]"
    "|sin|sx|sinist(er|r[ao]|rum)",
    "right": "r|rt|rgt|rh|right|re|rechts|recht(e[nrs]?)|droite?|der|derech[ao]|dch[ao]|direit[ao]"
    "|dex|dx|dexter|de[sx]tr([ao]|um)",
}
JOINED: dict[Side, str] = {
    "left": "^left|(?<!c)left$|links$",
    "right": "^right|(?<!b)right$|rechts$",
}
CHAMBER = r"(?<!lateral)(?<!lat) (ventric|ventrik|atri|vorhof|kammer)"
"""The heart's chambers are called left and right, but are not mirror images of each other."""


def side_named(name: str) -> Side | None:
    """As in `kidney_left`, `Parotid_L`, `RtLung`, `Niere links` or `leftkidney`."""
    words = words_of(name)
    if re.search(CHAMBER, " ".join(["", *words])):
        return None
    sides = [
        side
        for side in WORDS
        if any(re.fullmatch(WORDS[side], word) or re.search(JOINED[side], word) for word in words)
    ]
    return sides[0] if len(sides) == 1 else None


def words_of(name: str) -> list[str]:
    """In lower case. A number stays with the word before it, since L1 is a vertebra."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+\d*|\d+(?:\.\d+)?", spaced.casefold())
