"""What a model made of a study."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from segwright_shared.geometry.grids import onto_grid
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import ResultWarning, Study
from segwright_shared.models.card import ModelCard


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`mask` is uint8 in the user's label values, with the shape of the study's first channel.

    `probabilities` takes a label's value to its float32 map, which is made when it is asked for.
    `confidence` is the Dice that they expect. `warnings` are the pipeline's; the study holds those
    from reading.
    """

    card: ModelCard
    study: Study
    mask: Volume
    probabilities: Callable[[int], Volume] | None = None
    confidence: float | None = None
    warnings: list[ResultWarning] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    created: datetime = field(default_factory=datetime.now)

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
