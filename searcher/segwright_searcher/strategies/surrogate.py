"""A fitted model of Dice, which gives each dimension its own share of a trial's reward.

A trial moves every dimension at once. With nine trials, a group's mean reward mostly reflects the
other dimensions, and the policy wanders. So Dice is fitted over all the trials so far, as

    Dice(policy) = constant - sum over d of coefficient[d] / (policy[d] + 1.5)

by Bayesian linear regression, and the policy steps on the rewards that this predicts. Cost is known
exactly, and needs no fit.
"""

import math
from collections.abc import Callable

import numpy as np

from segwright_searcher.strategies.policy import STEPS
from segwright_shared.models.architecture import Architecture

NOISE_DEVIATIONS = (0.001, 0.002, 0.004, 0.008)
"""Deviations that a trial's Dice may have. The likeliest is used."""
PRIOR_COEFFICIENT = 0.013
"""Each coefficient's prior mean, as measured on ACDC."""
SHARED_PRIOR_DEVIATION, OWN_PRIOR_DEVIATION = 0.01, 0.02
"""The prior's deviation for all the coefficients together, and for each one alone."""
LARGEST_LOSS = 0.03
"""A trial's Dice is clipped to this far below its iteration's median, so that no outlier rules."""
STEP_COST = 0.0002
"""What a step must gain, or layers that cost next to nothing would wander."""
SIZE_SHARE = 0.2
"""Cost is multiply-adds ** (1 - SIZE_SHARE) * weights ** SIZE_SHARE."""


class DiceSurrogate:
    def __init__(self) -> None:
        self.narrowness: list[np.ndarray] = []
        self.losses: list[np.ndarray] = []

    def add(self, policies: np.ndarray, dice: np.ndarray) -> None:
        """Only differences within an iteration count, since its parent sets their level."""
        narrowness, losses = _narrowness(policies), np.minimum(np.median(dice) - dice, LARGEST_LOSS)
        self.narrowness.append(narrowness - narrowness.mean(axis=0))
        self.losses.append(losses - losses.mean())

    def rewards(
        self, policy: np.ndarray, steps: np.ndarray, penalty: Callable[[np.ndarray], float]
    ) -> np.ndarray:
        """(trials, dimensions): a trial's reward if it had taken only that dimension's step."""
        possible = np.clip(STEPS[:, None], steps.min(axis=0), steps.max(axis=0))
        alone = policy + possible[..., None] * np.eye(len(policy), dtype=int)
        penalties = np.array([[penalty(moved) for moved in of_step] for of_step in alone])
        by_step = (
            -_narrowness(alone) @ self._coefficients() - penalties - STEP_COST * np.abs(possible)
        )
        return np.take_along_axis(by_step, steps + 1, axis=0)

    def _coefficients(self) -> np.ndarray:
        """The posterior mean of each dimension's coefficient."""
        x = np.concatenate(self.narrowness)
        residuals = np.concatenate(self.losses) - PRIOR_COEFFICIENT * x.sum(axis=1)
        prior_covariance = SHARED_PRIOR_DEVIATION**2 + OWN_PRIOR_DEVIATION**2 * np.eye(x.shape[1])
        spectrum, basis = np.linalg.eigh(x @ prior_covariance @ x.T)
        variances, parts = spectrum + np.square(NOISE_DEVIATIONS)[:, None], basis.T @ residuals
        likeliest = variances[(parts**2 / variances + np.log(variances)).sum(axis=1).argmin()]
        return PRIOR_COEFFICIENT + prior_covariance @ x.T @ basis @ (parts / likeliest)


def doublings_of_cost(architecture: Architecture, channels: int, classes: int) -> float:
    work = architecture.macs_per_voxel(channels, classes)
    size = architecture.weights(channels, classes)
    return (1 - SIZE_SHARE) * math.log2(work) + SIZE_SHARE * math.log2(size)


def _narrowness(policies: np.ndarray) -> np.ndarray:
    """The surrogate's features. A step matters most at the narrow end of its range."""
    return 1 / (policies + 1.5)
