"""How well a model did, and on whom."""

from typing import Literal

from segwright_shared.records import FrozenRecord

SplitName = Literal["test", "validation", "training"]

UNLEARNT_DICE = 0.2
"""Below this mean, on the cases that have a label, a model has not learnt it."""


class Estimate(FrozenRecord):
    """A mean over cases, with its 95 % bootstrap interval over patients if there are several."""

    mean: float
    low: float | None = None
    high: float | None = None

    def text(self, digits: int) -> str:
        interval = "" if self.low is None else f" ({self.low:.{digits}f} to {self.high:.{digits}f})"
        return f"{self.mean:.{digits}f}{interval}"


class LabelScores(FrozenRecord):
    """The volumes are those that users are shown, with nothing erased under an ignored label.

    `volume_error_percent` is the absolute error in each case that has the label. `volume_ratio` is
    the model's total over the reference's.
    """

    dice: Estimate
    hd95_mm: Estimate | None
    volume_error_percent: Estimate | None = None
    volume_ratio: float | None = None


class CaseScores(FrozenRecord):
    case: str
    dice: float


class ParentScores(FrozenRecord):
    """The Dice of the model that was fine-tuned, on the same patients, in all and by label."""

    model: str
    dice: Estimate
    labels: dict[str, float]


class Scores(FrozenRecord):
    """The exported model's scores on the original grids. `cases` lists the worst first.

    No choice was made on `test` patients; `validation` patients guided the search and the
    postprocessing. `training` means that the parent had already learnt from these patients.
    `source` names the run that was scored, where this model was refitted on everything.
    No scored patient has the labels in `unscored`, and the model hardly finds those in `unlearnt`.
    After cross-validation they are pooled, and `folds` has each fold's own Dice.
    """

    split: SplitName
    source: str | None = None
    patients: int
    dice: Estimate
    folds: tuple[float, ...] = ()
    labels: dict[str, LabelScores]
    unscored: tuple[str, ...] = ()
    unlearnt: tuple[str, ...] = ()
    parent: ParentScores | None = None
    cases: tuple[CaseScores, ...]
    seconds_per_case: float

    @property
    def scored_on(self) -> str:
        """Completes "Dice 0.9 on ..."."""
        patients = f"{self.patients} patient{'s' * (self.patients != 1)}"
        if self.source:
            return f"{patients}, before the refit. This version has since been trained on them too"
        if self.folds and self.split == "test":
            return f"{patients} in {len(self.folds)} folds, each scored by a network new to them"
        return (
            patients
            + {
                "test": " who had no part in training or in any choice",
                "validation": " who also guided the choices, so expect less on new ones",
                "training": " whom its parent had already learnt from, so expect less on new ones",
            }[self.split]
        )
