"""What a model has seen, and how well it can expect to do."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from segwright_shared.metrics.appearance import Ranges
from segwright_shared.records import FrozenRecord

PRIOR_WEIGHT = 0.02**2
"""The prior slope counts for as much as one case whose confidence is 0.02 off the mean."""
LEAST_SHORTFALL, USUAL_ERRORS, DEVIATIONS = 0.05, 0.75, 2.5
"""An expected Dice is low once it falls short of the usual one by the largest of: the first; the
second times the usual error, 1 - Dice; and the third times the expected Dice's deviation."""
MANY_CASES, DOUBTED_SHARE, SLIGHT_SHORTFALL = 50, 0.075, 0.02
"""Many cases also show which share is the most doubtful, unless that is hardly worse than usual."""


class Calibration(FrozenRecord):
    """expected Dice = dice + slope * (a study's confidence - confidence)

    It is fitted on patients whom the model did not learn from.
    """

    confidence: float
    dice: float
    slope: float
    review_below: float

    @classmethod
    def fit(cls, confidences: Sequence[float], dices: Sequence[float]) -> Self:
        """By ridge regression, towards a Dice error in proportion to the network's own doubt."""
        confidence, dice = float(np.mean(confidences)), float(np.mean(dices))
        x, y = np.subtract(confidences, confidence), np.subtract(dices, dice)
        prior = np.clip((1 - dice) / max(1 - confidence, 1e-3), 1, 3)
        slope = max((x @ y + PRIOR_WEIGHT * prior) / (x @ x + PRIOR_WEIGHT), 1)
        shortfall = max(LEAST_SHORTFALL, USUAL_ERRORS * (1 - dice), DEVIATIONS * slope * x.std())
        if len(x) >= MANY_CASES:
            most_doubtful = -slope * np.quantile(x, DOUBTED_SHARE)
            shortfall = min(shortfall, max(most_doubtful, SLIGHT_SHORTFALL))
        fields = {"confidence": confidence, "dice": dice, "slope": slope}
        fields["review_below"] = max(dice - shortfall, 0)
        return cls.model_validate({name: round(value, 4) for name, value in fields.items()})

    def expected_dice(self, confidence: float) -> float:
        return round(min(max(self.dice + self.slope * (confidence - self.confidence), 0), 1), 3)


class Limits(FrozenRecord):
    """The ranges of `Appearance` over the cases that the model and its parents learnt from.

    Each of those cases has the label values in `always_present`.
    """

    images: Ranges
    masks: Ranges
    always_present: tuple[int, ...]
    calibration: Calibration | None
