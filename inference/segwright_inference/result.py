"""What a model made of a study, and the `result.json` that describes it."""

from dataclasses import dataclass, field

import numpy as np

from segwright_shared.card import ModelCard
from segwright_shared.records import Record
from segwright_shared.volume import Notice, Study, Volume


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


class Result(Record):
    """For a cine, each volume is a list by phase. `files` are the names of the other outputs."""

    model: str
    volumes_ml: dict[str, float | list[float]]
    warnings: list[Notice]
    seconds: dict[str, float]
    files: list[str] = []
