"""Credit each dimension with its own share of the reward, so that a few trials are enough.

A trial moves every dimension at once. With nine trials, a group's mean reward is mostly the other
dimensions' doing, and the policy wanders. Cost is known exactly, so its share needs no trials.
Dice is fitted, over all trials so far, as a sum of one smooth curve per dimension.
"""

from collections.abc import Callable

import numpy as np

from segwright_searcher.policy import STEPS

NOISE = 0.003
"""The deviation of a trial's Dice."""
CURVE_HEIGHT, CURVE_WIDTH = 0.002, 2.0
"""What one dimension is expected to change Dice by, over so many steps."""
COMMON_SLOPE = 0.001
"""What a step is expected to change Dice by, alike in all dimensions."""
COLLAPSE = 0.03
"""A trial that falls further below its iteration counts as this, so as not to swamp the rest."""


class Evidence:
    def __init__(self) -> None:
        self.policies: list[np.ndarray] = []
        self.dice: list[np.ndarray] = []

    def add(self, policies: np.ndarray, dice: np.ndarray) -> None:
        """Only differences within an iteration count, since its parent sets their level."""
        self.policies.append(policies)
        self.dice.append(np.maximum(dice - np.median(dice), -COLLAPSE))

    def rewards(
        self, policy: np.ndarray, steps: np.ndarray, penalty: Callable[[np.ndarray], float]
    ) -> np.ndarray:
        """(trials, dimensions): a trial's reward if it had taken only that dimension's step."""
        moves = np.eye(len(policy), dtype=int)
        alone = np.clip(STEPS[:, None], steps.min(axis=0), steps.max(axis=0))[..., None] * moves
        candidates = (policy + alone).reshape(-1, len(policy))
        values = self._fitted(candidates) - [penalty(candidate) for candidate in candidates]
        return np.take_along_axis(values.reshape(len(STEPS), -1), steps + 1, axis=0)

    def _fitted(self, candidates: np.ndarray) -> np.ndarray:
        """The mean of a Gaussian process."""
        tried = np.concatenate(self.policies)
        iteration = np.repeat(range(len(self.policies)), [len(part) for part in self.policies])
        levels = iteration[:, None] == iteration
        covariance = _kernel(tried, tried) + levels + NOISE**2 * np.eye(len(tried))
        return _kernel(candidates, tried) @ np.linalg.solve(covariance, np.concatenate(self.dice))


def _kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    curves = sum(
        np.exp(-((x[:, None] - y) ** 2) / 2 / CURVE_WIDTH**2) for x, y in zip(a.T, b.T, strict=True)
    )
    return CURVE_HEIGHT**2 * curves + COMMON_SLOPE**2 * np.outer(a.sum(axis=1), b.sum(axis=1))
