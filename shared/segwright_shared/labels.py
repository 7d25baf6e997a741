"""What a value in a mask stands for."""

from typing import Literal

from pydantic import Field

from segwright_shared.records import FrozenRecord
from segwright_shared.vocabulary.codes import ABNORMALITY, TISSUE, Code
from segwright_shared.vocabulary.lesions import LESION
from segwright_shared.vocabulary.names import STRUCTURES
from segwright_shared.vocabulary.sides import Side

Kind = Literal["organ", "lesions"]


class Label(FrozenRecord):
    """An `ignored` label is learnt, but is left out of masks and scores.

    One of the `kind` lesions may have any number of parts, which are counted. One with a `side` is
    never mirrored. `structure` is its key in `STRUCTURES`, where it has one.

    A dataset's digest covers its labels' `repr`, so what is inferred stays out of that.
    """

    value: int = Field(ge=1, le=255)
    name: str
    ignored: bool = False
    kind: Kind = Field(default="organ", repr=False)
    side: Side | None = Field(default=None, repr=False)
    structure: str | None = Field(default=None, repr=False)

    @property
    def category_and_type(self) -> tuple[Code, Code]:
        """As DICOM codes a segment."""
        if known := STRUCTURES.get(self.structure or ""):
            return known.category, known.code
        return (ABNORMALITY, LESION) if self.kind == "lesions" else (TISSUE, TISSUE)
