"""What a value in a mask stands for."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from pydantic import Field

from segwright_shared.records import FrozenRecord
from segwright_shared.vocabulary.codes import ABNORMALITY, TISSUE, Code
from segwright_shared.vocabulary.lesions import LESION
from segwright_shared.vocabulary.names import STRUCTURES, names_lesions
from segwright_shared.vocabulary.sides import Side

Kind = Literal["organ", "lesions"]

MOST_LABELS = 255
HIGHEST_VALUE = 2**16 - 1
IGNORE = "ignore"
"""As in nnU-Net, the name of the label that marks the voxels that nobody labelled."""
REST = "_only"
"""Ends the name of what a region holds besides the structures within it."""


class Label(FrozenRecord):
    """An `ignored` label is learnt, but is left out of masks and scores.

    One of the `kind` lesions may have any number of parts, which are counted. One with a `side` is
    never mirrored. `structure` is its key in `STRUCTURES`, where it has one. `regions` are the
    named unions that it is part of, such as a whole tumour. A `partial` label was not drawn in some
    of its dataset's cases.

    A dataset's digest covers its labels' `repr`, so what is inferred stays out of that.
    """

    value: int = Field(ge=1, le=HIGHEST_VALUE)
    name: str
    ignored: bool = False
    kind: Kind = Field(default="organ", repr=False)
    side: Side | None = Field(default=None, repr=False)
    structure: str | None = Field(default=None, repr=False)
    regions: tuple[str, ...] = Field(default=(), repr=False)
    partial: bool = Field(default=False, repr=False)

    @property
    def is_named_as_lesions(self) -> bool:
        """All that lies within a tumour is part of it."""
        return any(map(names_lesions, (self.name, *self.regions)))

    @property
    def category_and_type(self) -> tuple[Code, Code]:
        """As DICOM codes a segment."""
        if known := STRUCTURES.get(self.structure or ""):
            return known.category, known.code
        return (ABNORMALITY, LESION) if self.kind == "lesions" else (TISSUE, TISSUE)


def mask_dtype(labels: Iterable[Label]) -> str:
    return "uint8" if all(label.value < 2**8 for label in labels) else "uint16"


def regions_of(labels: Iterable[Label]) -> dict[str, tuple[int, ...]]:
    """The values that make up each region."""
    regions: dict[str, tuple[int, ...]] = defaultdict(tuple)
    for label in labels:
        for name in label.regions:
            regions[name] += (label.value,)
    return dict(regions)


def values_by_name(labels: Collection[Label]) -> dict[str, tuple[int, ...]]:
    """Each label, and then each region: all that has a volume and a score."""
    return {label.name: (label.value,) for label in labels} | regions_of(labels)


def labels_of(structures: Mapping[str, Collection[int]]) -> list[Label]:
    """The inverse of `values_by_name`, for structures that may lie within or across each other.

    A value with no name of its own gets one: `core_only` where no smaller structure lies, and
    `ribs_and_tumour` where two cross.
    """
    sets = {name: frozenset(values) for name, values in structures.items()}
    owners = {
        value: [name for name in sets if value in sets[name]]
        for value in sorted(frozenset().union(*sets.values()))
    }
    names = {}
    for value, around in owners.items():
        inner: dict[frozenset[int], str] = {}
        for name in around:
            if not any(sets[other] < sets[name] for other in around):
                inner.setdefault(sets[name], name)
        is_rest = len(inner) == 1 and frozenset([value]) not in inner
        names[value] = "_and_".join(inner.values()) + REST * is_rest
    counts = Counter(names.values())
    labels = []
    for value, name in names.items():
        is_taken = counts[name] > 1 or sets.get(name, {value}) != {value}
        own = f"{name.removesuffix(REST)}_{value}" if is_taken else name
        regions = tuple(other for other in owners[value] if other != own)
        labels.append(Label(value=value, name=own, regions=regions))
    return labels
