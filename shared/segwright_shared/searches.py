"""What a user asks of a search or a training, and what is stored about its progress."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from segwright_shared.architecture import Architecture
from segwright_shared.records import Model, Record


class TrialSummary(Model):
    """A finished trial. One that failed has an `error`, and no Dice."""

    id: str
    iteration: int
    dice: float | None
    gmac: float
    reward: float
    error: str | None = None


class Iteration(Model):
    """The policy that an iteration started from, and how its perturbations did."""

    architecture: Architecture
    gmac: float
    mean_reward: float
    best_reward: float


class Search(Record):
    """A search as users see it. `gmac` is multiply-adds for one training sample, in billions."""

    id: str
    dataset: str
    name: str
    status: Literal["queued", "running", "done", "failed", "cancelled"] = "queued"
    stage: str = "waiting for the searcher"
    created: datetime
    budget_s: float
    seconds_left: float
    model: str | None = None
    error: str | None = None
    iterations_done: int = 0
    trials_done: int = 0
    trials_running: int = 0
    iterations: list[Iteration] = Field(default_factory=list)
    trials: list[TrialSummary] = Field(default_factory=list)
    start: Architecture | None = None
    winner: Architecture | None = None
    notes: list[str] = Field(default_factory=list)
