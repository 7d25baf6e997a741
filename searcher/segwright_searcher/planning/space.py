"""A search space: the values that each dimension may take, and the network that they make."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from segwright_shared.models.architecture import Architecture

Build = Callable[[Iterator[Any]], Architecture]


@dataclass(frozen=True)
class Space:
    """`build` takes one value for each dimension, in order. A policy is one index for each."""

    choices: Sequence[Sequence[Any]]
    build: Build

    @classmethod
    def including(
        cls, values: Sequence[int], choices: Sequence[Sequence[int]], build: Build
    ) -> tuple[Self, np.ndarray]:
        """The space of `choices`, widened to hold `values`, and the policy that picks those."""
        widened = [sorted({value, *usual}) for value, usual in zip(values, choices, strict=True)]
        policy = [each.index(value) for value, each in zip(values, widened, strict=True)]
        return cls(widened, build), np.array(policy)

    @property
    def sizes(self) -> np.ndarray:
        return np.array([len(values) for values in self.choices])

    def architecture(self, policy: np.ndarray) -> Architecture:
        return self.build(values[i] for values, i in zip(self.choices, policy, strict=True))
