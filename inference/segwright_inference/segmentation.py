"""What a model made of a study, or what a person did."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

from segwright_inference.measurements.analysis import Prior
from segwright_shared.geometry.grids import onto_grid
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import ResultWarning, Study
from segwright_shared.labels import Label
from segwright_shared.models.card import ModelCard


class Correction(NamedTuple):
    """What comes with a user's mask. `phases` are the key phases that they chose, by name."""

    labels: Sequence[Label]
    phases: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`mask` holds the user's label values, with the shape of the study's first channel.

    `probabilities` takes a label's value to its float32 map, which is made when it is asked for.
    `confidence` is the Dice that they expect. `warnings` are the pipeline's; the study holds those
    from reading. A user's mask has a `correction`, and a `card` only if a model lent its labels.
    """

    card: ModelCard | None
    study: Study
    mask: Volume
    probabilities: Callable[[int], Volume] | None = None
    confidence: float | None = None
    warnings: list[ResultWarning] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    created: datetime = field(default_factory=datetime.now)
    correction: Correction | None = None
    prior: Prior | None = None

    @property
    def labels(self) -> Sequence[Label]:
        """Those that the mask can hold."""
        if self.correction:
            return self.correction.labels
        assert self.card
        return self.card.method.scored_labels

    @property
    def algorithm_type(self) -> str:
        """How the mask was made, in DICOM's words."""
        return "MANUAL" if not self.card else "SEMIAUTOMATIC" if self.correction else "AUTOMATIC"

    @cached_property
    def drawn_phases(self) -> list[int]:
        """A user may draw only some phases of a cine. A model's empty phase is a finding."""
        phases = self.mask.phases
        drawn = [n for n, phase in enumerate(phases) if phase.any()] if self.correction else []
        return drawn or list(range(len(phases)))

    def on_input_grid(self) -> Self:
        """Mapped back, where a tilted grid was straightened. Only the first channel comes along."""
        if (tilted := self.study.tilted) is None:
            return self
        maps = self.probabilities
        return replace(
            self,
            study=replace(self.study, channels=[tilted], tilted=None),
            mask=onto_grid(self.mask, tilted, nearest=True),
            probabilities=maps and (lambda value: onto_grid(maps(value), tilted, nearest=True)),
        )
