"""Cases that are labelled only in part: where a voxel, or a whole structure, was not drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from segwright_shared.datasets.fingerprint import CaseFingerprint
from segwright_shared.geometry.volume import Volume
from segwright_shared.labels import Label
from segwright_shared.vocabulary.names import is_placeholder

USUAL_SHARE = 0.25
"""An organ that fewer cases have may be one that few people have, such as an implant."""


@dataclass(frozen=True, eq=False)
class Reference(Volume):
    """A case's true mask. It says nothing of `unlabelled` voxels, nor of `undrawn` labels."""

    unlabelled: np.ndarray | None = field(default=None, kw_only=True)
    undrawn: tuple[int, ...] = field(default=(), kw_only=True)

    def scored_part(self, mask: Volume) -> Volume:
        """A prediction, less what this cannot judge."""
        data = (
            np.where(np.isin(mask.data, self.undrawn), 0, mask.data) if self.undrawn else mask.data
        )
        return replace(mask, data=data if self.unlabelled is None else data * ~self.unlabelled)


def undrawn_in(
    given: Label,
    label: Label,
    cases: Sequence[CaseFingerprint],
    unnamed: Sequence[tuple[int, ...] | None],
) -> list[bool]:
    """For each case, whether it lacks a label only because that was not drawn.

    Everyone has the same organs, so one that should lie in the image and is not in its mask was
    not drawn. An empty mask, and a structure that is named but empty, say that it is not there.

    Args:
        given: The label as the layout or the user gave it.
        label: The same, with its kind inferred.
        cases: Every case.
        unnamed: For each case, the labels that its mask does not name; None if it has no names.
    """
    lacks = [label.value not in case.parts for case in cases]
    if "partial" in given.model_fields_set:
        said = (names is None or label.value in names for names in unnamed)
        return [given.partial and a and b for a, b in zip(lacks, said, strict=True)]
    if label.kind != "organ" or label.ignored or all(lacks):
        return [False] * len(cases)
    is_usual = not is_placeholder(label.name) and not label.regions
    is_usual &= lacks.count(False) >= USUAL_SHARE * len(lacks)
    having = [case for case in cases if label.value in case.parts]
    return [
        is_lacking
        and (is_usual and bool(case.parts) if names is None else label.value in names)
        and _would_be_in_view(label.value, case, having)
        for case, names, is_lacking in zip(cases, unnamed, lacks, strict=True)
    ]


def _would_be_in_view(value: int, case: CaseFingerprint, having: Sequence[CaseFingerprint]) -> bool:
    """By where the label lies in other cases, from the nearest label that this case has too."""
    places = []
    for anchor, centre_mm in case.centres_mm.items():
        both = (other.centres_mm for other in having if anchor in other.centres_mm)
        if offsets_mm := [centres[value] - centres[anchor] for centres in both]:
            offset_mm = np.median(offsets_mm, axis=0)
            places.append((float(np.linalg.norm(offset_mm)), centre_mm + offset_mm))
    if not places:
        return True
    index = np.linalg.solve(case.grid.affine, (*min(places, key=lambda x: x[0])[1], 1))[:3]
    return bool(((index >= -0.5) & (index <= np.subtract(case.grid.shape, 0.5))).all())
