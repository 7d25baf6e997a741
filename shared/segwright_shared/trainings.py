"""The two tasks that the searcher sends to trainers, and what comes back."""

from segwright_shared.recipe import Plan
from segwright_shared.records import Record

TRIAL_TASK = "training.trial"
PUBLICATION_TASK = "training.publication"
REQUEST = "request.json"
WORKER_START_S = 15
"""Waiting for a worker counts against the budget up to this; a longer wait is for a busy one."""


class Training(Record):
    """It ends after the recipe's steps or `seconds`, whichever comes first.

    `parent` is the weights to start from, as a path in the workspace. With no `fold`, every
    patient is trained on.
    """

    dataset: str
    plan: Plan
    fold: int | None
    seed: int
    seconds: float
    parent: str | None = None


class Trial(Training):
    """Its Dice is the mean of `validations` checks, `validation_steps` apart, up to the end."""

    validations: int = 1
    validation_steps: int = 0
    keeps_weights: bool = False
    measures_latency: bool = False


class TrialResult(Record):
    dice: float
    steps: int
    training_s: float
    total_s: float
    worker: str
    latency_s: float | None = None


class Publication(Training):
    """Train, export, score and publish, all within `seconds`. `base` is the model fine-tuned."""

    name: str
    command: str
    search: str
    base: str | None = None
    notes: tuple[str, ...] = ()


class Published(Record):
    model: str
    notes: tuple[str, ...] = ()
