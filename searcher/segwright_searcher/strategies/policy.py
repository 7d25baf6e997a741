"""The policy gradient of Mortazi and Bagci. A policy is one index per dimension."""

import numpy as np

STEPS = np.array([-1, 0, 1])
TIE = 1e-12


def perturbations(
    policy: np.ndarray, sizes: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(count, dimensions) steps, a third of each kind. One that would leave the range is 0."""
    groups = [rng.permutation(np.resize(rng.permutation(STEPS), count)) for _ in policy]
    return np.clip(policy + np.transpose(groups), 0, sizes - 1) - policy


def gradient_step(steps: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """In each dimension, the step whose trials have strictly the highest mean reward, or else 0.

    `rewards` has one value for each trial, or one for each trial and dimension.
    """
    members = steps == STEPS[:, None, None]
    totals = (members * rewards.reshape(len(steps), -1)).sum(axis=1)
    counts = members.sum(axis=1)
    down, stay, up = np.where(counts > 0, totals / np.maximum(counts, 1), -np.inf)
    return (up > np.maximum(down, stay) + TIE).astype(int) - (down > np.maximum(stay, up) + TIE)


def with_failures_lowest(rewards: np.ndarray) -> np.ndarray:
    """A trial that failed, marked NaN, gets the iteration's lowest reward."""
    return np.nan_to_num(rewards, nan=np.nanmin(rewards))
