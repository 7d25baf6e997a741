"""The model card: how a published model is run, how it was made, and how well it scored."""

from datetime import datetime
from typing import Literal

from segwright_shared.models.inference_config import (
    InferenceConfig,
)
from segwright_shared.records import FrozenRecord, StoredRecord


class Estimate(FrozenRecord):
    """A mean over cases, with its 95 % bootstrap interval over patients."""

    mean: float
    low: float
    high: float


class LabelScores(FrozenRecord):
    dice: Estimate
    hd95_mm: Estimate | None


class CaseScores(FrozenRecord):
    case: str
    dice: float


class Scores(FrozenRecord):
    """The exported model's scores on the original grids. `cases` lists the worst first.

    No choice was made on `test` patients; `validation` patients guided the search and refinement.
    `training` means that the model which was fine-tuned had already learnt from these patients.
    `source` names the run that was scored, where this model was refitted on everything.
    """

    split: Literal["test", "validation", "training"]
    source: str | None = None
    patients: int
    dice: Estimate
    labels: dict[str, LabelScores]
    cases: tuple[CaseScores, ...]
    seconds_per_case: float


class Provenance(FrozenRecord):
    """How a model was made. `seen` has a digest of each image that it or a parent learnt from."""

    command: str
    dataset: str
    dataset_digest: str
    patients: int
    steps: int
    seconds: float
    device: str
    search: str | None = None
    parent: str | None = None
    seen: tuple[str, ...] = ()


class ModelCard(StoredRecord):
    name: str
    version: int
    created: datetime
    method: InferenceConfig
    parameters: int
    size_bytes: int
    macs_per_voxel: float
    scores: Scores
    training: Provenance
    notes: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()
    intended_use: str = "For research only. Not a medical device, and not for diagnosis."

    @property
    def reference(self) -> str:
        return f"{self.name}:{self.version}"
