"""Credit each dimension with its own share of the reward, so that a few trials are enough.

A trial moves every dimension at once. With nine trials, a group's mean reward is mostly the other
dimensions' doing, and the policy wanders. Cost is known exactly, so its share needs no trials.
Dice is fitted, over all trials so far, as a sum of one curve of diminishing returns per dimension.
"""

import math
from collections.abc import Callable

import numpy as np

from segwright_searcher.policy import STEPS
from segwright_shared.architecture import Architecture

NOISES = (0.001, 0.002, 0.004, 0.008)
"""Deviations that a trial's Dice may have. The likeliest is used."""
USUAL_STAKE = 0.013
"""The Dice that a dimension's narrowness is expected to cost, as measured on ACDC."""
SHARED_DOUBT, OWN_DOUBT = 0.01, 0.02
"""How far all the stakes together, and each one, may lie from that."""
COLLAPSE = 0.03
"""A trial that falls further below its iteration counts as this, so as not to swamp the rest."""
INERTIA = 0.0002
"""What a step must gain, or layers that cost next to nothing would wander."""
SIZE_SHARE = 0.2
"""A network's cost is mostly its multiply-adds, and by this much its size."""


class Evidence:
    def __init__(self) -> None:
        self.narrowness: list[np.ndarray] = []
        self.losses: list[np.ndarray] = []

    def add(self, policies: np.ndarray, dice: np.ndarray) -> None:
        """Only differences within an iteration count, since its parent sets their level."""
        narrowness, losses = _narrowness(policies), np.minimum(np.median(dice) - dice, COLLAPSE)
        self.narrowness.append(narrowness - narrowness.mean(axis=0))
        self.losses.append(losses - losses.mean())

    def rewards(
        self, policy: np.ndarray, steps: np.ndarray, penalty: Callable[[np.ndarray], float]
    ) -> np.ndarray:
        """(trials, dimensions): a trial's reward if it had taken only that dimension's step."""
        possible = np.clip(STEPS[:, None], steps.min(axis=0), steps.max(axis=0))
        alone = policy + possible[..., None] * np.eye(len(policy), dtype=int)
        penalties = np.array([[penalty(moved) for moved in of_step] for of_step in alone])
        by_step = -_narrowness(alone) @ self._stakes() - penalties - INERTIA * np.abs(possible)
        return np.take_along_axis(by_step, steps + 1, axis=0)

    def _stakes(self) -> np.ndarray:
        """Each dimension's, by Bayesian linear regression."""
        x = np.concatenate(self.narrowness)
        surprise = np.concatenate(self.losses) - USUAL_STAKE * x.sum(axis=1)
        doubt = SHARED_DOUBT**2 + OWN_DOUBT**2 * np.eye(x.shape[1])
        spectrum, basis = np.linalg.eigh(x @ doubt @ x.T)
        variances, parts = spectrum + np.square(NOISES)[:, None], basis.T @ surprise
        likeliest = variances[(parts**2 / variances + np.log(variances)).sum(axis=1).argmin()]
        return USUAL_STAKE + doubt @ x.T @ basis @ (parts / likeliest)


def doublings_of_cost(architecture: Architecture, channels: int, classes: int) -> float:
    work = architecture.macs_per_voxel(channels, classes)
    size = architecture.weights(channels, classes)
    return (1 - SIZE_SHARE) * math.log2(work) + SIZE_SHARE * math.log2(size)


def _narrowness(policies: np.ndarray) -> np.ndarray:
    """A step matters most at the narrow end of its range."""
    return 1 / (policies + 1.5)
