"""What a model made of a study, and the `result.json` that describes it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from pydantic import Field

from segwright_shared.card import ModelCard
from segwright_shared.grids import onto_grid
from segwright_shared.records import Model, Record
from segwright_shared.volume import Notice, SeriesUse, Study, Volume


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`mask` is uint8 in the user's label values, with the shape of the study's first channel.

    `probabilities` adds a last axis: the background, then the card's scored labels. `warnings`
    are the pipeline's; the study holds those from reading.
    """

    card: ModelCard
    study: Study
    mask: Volume
    probabilities: np.ndarray | None = None
    warnings: list[Notice] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    def on_input_grid(self) -> Self:
        """Mapped back, where a tilted grid was straightened. Only the first channel comes along."""
        if (tilted := self.study.tilted) is None:
            return self
        maps = self.probabilities
        if maps is not None:
            flat = replace(self.mask, data=maps.reshape(*self.mask.shape, -1))
            maps = onto_grid(flat, tilted, nearest=True).data.reshape(*tilted.data.shape, -1)
        return replace(
            self,
            study=replace(self.study, channels=[tilted], tilted=None),
            mask=onto_grid(self.mask, tilted, nearest=True),
            probabilities=maps,
        )


class Cardiac(Model):
    """Function over a cine. What cannot be trusted is None, and a warning says why."""

    lv_edv_ml: float | None = None
    lv_esv_ml: float | None = None
    lv_sv_ml: float | None = None
    lv_ef_percent: float | None = None
    lv_mass_g: float | None = None
    rv_edv_ml: float | None = None
    rv_esv_ml: float | None = None
    rv_sv_ml: float | None = None
    rv_ef_percent: float | None = None
    ed_phase: int | None = None
    es_phase: int | None = None
    conventions: str


class Lesions(Model):
    count: int
    volume_ml: float


class Result(Record):
    """For a cine, each volume is a list by phase. `files` are the names of the other outputs."""

    model: str
    volumes_ml: dict[str, float | list[float]]
    cardiac: Cardiac | None = Field(default=None, exclude_if=lambda value: value is None)
    lesions: Lesions | None = Field(default=None, exclude_if=lambda value: value is None)
    warnings: list[Notice]
    series: list[SeriesUse] = Field(default_factory=list)
    seconds: dict[str, float]
    files: list[str] = Field(default_factory=list)
    intended_use: str = ""

    @property
    def is_implausible(self) -> bool:
        return any(warning.code in IMPLAUSIBLE for warning in self.warnings)


IMPLAUSIBLE = ("no_heart", "stack_incomplete", "jagged_curve", "implausible_ef", "looks_like_ct")
"""Warnings after which no measurement is given as a finding."""
