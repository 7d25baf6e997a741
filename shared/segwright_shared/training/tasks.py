"""The tasks that the searcher sends to trainers, and what comes back."""

from segwright_shared.records import StoredRecord
from segwright_shared.training.recipe import Plan

TRIAL_TASK = "training.trial"
PUBLICATION_TASK = "training.publication"
FOLD_TASK, POOLING_TASK = "training.fold", "training.pooling"
WORKER_START_S = 15
"""Waiting for a worker counts against the budget up to this; a longer wait is for a busy one."""


class Training(StoredRecord):
    """It ends after the recipe's steps or `seconds`, whichever comes first.

    `initial_weights` is a path in the workspace. With no `fold`, every patient is trained on.
    """

    dataset: str
    plan: Plan
    fold: int | None
    seed: int
    seconds: float
    initial_weights: str | None = None
    stratified: bool = True


class Trial(Training):
    """Its Dice is the mean of `validations` checks, `validation_steps` apart, up to the end."""

    validations: int = 1
    validation_steps: int = 0
    keeps_weights: bool = False
    measures_latency: bool = False


class TrialResult(StoredRecord):
    dice: float
    steps: int
    training_s: float
    total_s: float
    worker: str
    latency_s: float | None = None


class Trained(StoredRecord):
    """An amount of training. `notes` say how it departed from its recipe."""

    steps: int = 0
    seconds: float = 0
    notes: tuple[str, ...] = ()


class Publication(Training):
    """Train, export, score and publish, all within `seconds`.

    `parent` is the model that is fine-tuned, and `inherited` the training that a search has done.
    """

    name: str
    command: str
    search: str
    parent: str | None = None
    promote: bool = True
    inherited: Trained = Trained()
    notes: tuple[str, ...] = ()


class Pooling(Publication):
    """Publish one model of so many trained `folds`: their `ensemble`, or else the first."""

    folds: int
    ensemble: bool


class PublicationResult(StoredRecord):
    model: str
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
