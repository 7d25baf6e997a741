"""What is stored about the progress of a search or a training."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, computed_field

from segwright_shared.models.architecture import LayerRow
from segwright_shared.models.card import ModelCard
from segwright_shared.models.inference_config import AnyArchitecture
from segwright_shared.models.scores import Estimate
from segwright_shared.records import FrozenRecord, StoredRecord


class TrialSummary(FrozenRecord):
    """A finished trial. One that failed has an `error`, and no Dice."""

    id: str
    iteration: int
    dice: float | None
    gmac: float
    reward: float
    error: str | None = None


class Iteration(FrozenRecord):
    """The policy that an iteration started from, and how its perturbations did."""

    architecture: AnyArchitecture
    gmac: float
    mean_reward: float
    best_reward: float


class Landmark(FrozenRecord):
    """A network's cost, and its validation Dice when the search chose."""

    gmac: float
    dice: float


class Published(FrozenRecord):
    """From the card of the model that a search made. `in_use` is the version that has its name."""

    dice: Estimate
    labels: dict[str, float]
    scored_on: str
    size_bytes: int
    parameters: int
    seconds_per_case: float
    in_use: str

    @classmethod
    def of(cls, card: ModelCard, current: int) -> Self:
        return cls(
            dice=card.scores.dice,
            labels={name: scores.dice.mean for name, scores in card.scores.labels.items()},
            scored_on=card.scores.scored_on,
            size_bytes=card.size_bytes,
            parameters=card.parameters,
            seconds_per_case=card.scores.seconds_per_case,
            in_use=f"{card.name}:{current}",
        )


class Search(StoredRecord):
    """A search as users see it. `gmac` is multiply-adds for one training sample, in billions.

    One that `is_training` only trains its starting network. `warnings` are those of the model that
    it published. After cross-validation, `out_of_fold` is the folder of each case's mask, as made
    by the network that it was held out of.
    """

    id: str
    dataset: str
    name: str
    is_training: bool = False
    status: Literal["queued", "running", "done", "failed", "cancelled"] = "queued"
    stage: str = "waiting for the searcher"
    created: datetime
    budget_s: float
    seconds_left: float
    model: str | None = None
    out_of_fold: str | None = None
    error: str | None = None
    iterations_done: int = 0
    trials_done: int = 0
    trials_running: int = 0
    iterations: list[Iteration] = Field(default_factory=list)
    trials: list[TrialSummary] = Field(default_factory=list)
    start: AnyArchitecture | None = None
    winner: AnyArchitecture | None = None
    landmarks: dict[Literal["start", "winner"], Landmark] = Field(default_factory=dict)
    published: Published | None = None
    notes: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)

    @computed_field
    def layers(self) -> dict[str, list[LayerRow]]:
        """The `start`, and the network `found` so far, as rows of name, text and width."""
        if self.start is None:
            return {}
        found = self.winner or (self.iterations[-1].architecture if self.iterations else self.start)
        return {"start": self.start.layer_rows(), "found": found.layer_rows()}
