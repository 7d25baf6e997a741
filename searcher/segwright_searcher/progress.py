"""What is stored about the progress of a search or a training."""

from datetime import datetime
from typing import Literal

from pydantic import Field, computed_field

from segwright_shared.models.architecture import LayerRow
from segwright_shared.models.inference_config import AnyArchitecture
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


class Search(StoredRecord):
    """A search as users see it. `gmac` is multiply-adds for one training sample, in billions.

    `warnings` are those of the model that it published. After cross-validation, `out_of_fold` is
    the folder of each case's mask, as made by the network that it was held out of.
    """

    id: str
    dataset: str
    name: str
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
    notes: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)

    @computed_field
    def layers(self) -> dict[str, list[LayerRow]]:
        """The `start`, and the network `found` so far, as rows of name, text and width."""
        if self.start is None:
            return {}
        found = self.winner or (self.iterations[-1].architecture if self.iterations else self.start)
        return {"start": self.start.layer_rows(), "found": found.layer_rows()}
