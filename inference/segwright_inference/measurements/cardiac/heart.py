"""A heart's mask as short-axis slices, from the base to the apex."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from segwright_shared.errors import InputError
from segwright_shared.geometry.bounds import bounding_box
from segwright_shared.geometry.volume import Volume
from segwright_shared.labels import Label
from segwright_shared.vocabulary.heart import (
    LEFT_VENTRICLE,
    MYOCARDIUM,
    STRUCTURES,
    apex_side,
)

HEADER_TAPER = 0.04
"""What the header's word on the apex is worth. An expert's mask tapers by about 0.1."""


@dataclass(frozen=True, eq=False)
class Heart:
    """`labels` is (phase, slice, row, column), cut to `box` around the heart. `image` is whole.

    The columns of `axes_mm` are the steps to the next slice, row and column, in RAS. `values` has
    the label of each structure; a model may lack all but the left ventricle. `ends` are
    end-diastole and end-systole, where a user has chosen them or drawn only some phases.
    """

    labels: np.ndarray
    image: np.ndarray
    box: tuple[slice, ...]
    axes_mm: np.ndarray
    values: dict[str, int]
    is_reversed: bool = False
    ends: tuple[int, int] | None = None

    @classmethod
    def of(cls, image: Volume, mask: Volume, labels: Sequence[Label]) -> Self | None:
        values = {x.structure: x.value for x in labels if x.structure and x.structure in STRUCTURES}
        if LEFT_VENTRICLE not in values:
            return None
        axes = [mask.slice_axis, *(axis for axis in (2, 1, 0) if axis != mask.slice_axis)]
        marks, greys = (
            (x.data if x.is_cine else x.data[..., None]).transpose(3, *axes) for x in (mask, image)
        )
        box = bounding_box(marks.max(axis=(0, 1)), 1) or (slice(0, 1),) * 2
        heart = cls(
            np.ascontiguousarray(marks[..., *box]), greys, box, mask.affine[:3, axes], values
        )
        return heart if heart.taper >= 0 else heart._reversed()

    def _reversed(self) -> Self:
        return replace(
            self,
            labels=self.labels[:, ::-1],
            image=self.image[:, ::-1],
            axes_mm=self.axes_mm * (-1, 1, 1),
            is_reversed=True,
        )

    def with_ends(self, drawn: Sequence[int], chosen: Mapping[str, int]) -> Self:
        """An end that is not chosen is the largest or smallest of the drawn phases."""
        if not chosen and len(drawn) == len(self.labels):
            return self
        curve_ml = self.curve_ml(LEFT_VENTRICLE)
        ed = chosen.get("ed", max(drawn, key=curve_ml.__getitem__))
        es = chosen.get("es", min(drawn, key=curve_ml.__getitem__))
        if chosen and curve_ml[es] >= curve_ml[ed]:
            raise InputError(
                f"The left ventricle has {curve_ml[ed]:.0f} ml at end-diastole, and no less at "
                f"end-systole: {curve_ml[es]:.0f} ml. Choose other phases."
            )
        return replace(self, ends=(ed, es))

    def only_ends(self) -> Self:
        ends = [self.ed, self.es]
        return replace(self, labels=self.labels[ends], image=self.image[ends], ends=None)

    def slice_number(self, index: int) -> int:
        """As pictures and the console count it."""
        return self.labels.shape[1] - index if self.is_reversed else index + 1

    @cached_property
    def pixel_mm(self) -> np.ndarray:
        return np.linalg.norm(self.axes_mm[:, 1:], axis=0)

    @cached_property
    def normal(self) -> np.ndarray:
        """Towards the next slice."""
        normal = np.cross(*self.axes_mm[:, 1:].T)
        return normal / np.linalg.norm(normal) * np.sign(normal @ self.axes_mm[:, 0])

    @cached_property
    def step_mm(self) -> float:
        return float(self.normal @ self.axes_mm[:, 0])

    @cached_property
    def slices_ml(self) -> dict[str, np.ndarray]:
        """Each structure's volume by (phase, slice)."""
        voxel_ml = abs(np.linalg.det(self.axes_mm)) / 1000
        return {
            name: voxel_ml * np.array([[*map(np.count_nonzero, x)] for x in self.labels == value])
            for name, value in self.values.items()
        }

    def curve_ml(self, structure: str) -> np.ndarray:
        return self.slices_ml[structure].sum(axis=1)

    @cached_property
    def ed(self) -> int:
        return self.ends[0] if self.ends else int(self.curve_ml(LEFT_VENTRICLE).argmax())

    @cached_property
    def es(self) -> int:
        return self.ends[1] if self.ends else int(self.curve_ml(LEFT_VENTRICLE).argmin())

    @cached_property
    def taper(self) -> float:
        """How far the centre of mass lies before the middle, as a share of the length.

        It is the mean for the left cavity and the whole heart, moved by what the header says.
        """
        whole_ml = np.sum([ml[self.ed] for ml in self.slices_ml.values()], axis=0)
        tapers = [
            (held.mean() - np.average(held, weights=ml[held])) / len(held) / 2
            for ml in (self.slices_ml[LEFT_VENTRICLE][self.ed], whole_ml)
            if (held := np.flatnonzero(ml)).size
        ]
        return sum(tapers) + HEADER_TAPER * apex_side(self.normal)

    def inside(self, structure: str, phase: int) -> np.ndarray:
        """(slice, row, column)"""
        return self.labels[phase] == self.values[structure]

    def enclosure(self, phase: int) -> tuple[np.ndarray, np.ndarray]:
        """By slice: the left cavity's neighbours that are myocardium, and all its neighbours."""
        cavity = self.inside(LEFT_VENTRICLE, phase)
        outline = grown(cavity) & ~cavity
        return (outline & self.inside(MYOCARDIUM, phase)).sum(axis=(1, 2)), outline.sum(axis=(1, 2))


def grown(inside: np.ndarray) -> np.ndarray:
    """By one pixel along each of the last two axes."""
    near = inside.copy()
    near[..., 1:, :] |= inside[..., :-1, :]
    near[..., :-1, :] |= inside[..., 1:, :]
    near[..., 1:] |= inside[..., :-1]
    near[..., :-1] |= inside[..., 1:]
    return near
