"""Search spaces: the values that each dimension may take, and the network that they make."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segwright_shared.architecture import Architecture, Dense, Layer, MdGru
from segwright_shared.papers import HAND_DESIGNED

# Multiples of eight, which is what vector units and tensor cores work in.
FILTERS = (8, 16, 24, 32, 40, 48, 64, 80, 96, 128, 160)
GRU_CHANNELS = (8, 16, 24, 32, 48, 64)
GRU_KERNELS = (1, 3, 5, 7)


@dataclass(frozen=True)
class Space:
    """`build` takes one value for each dimension, in order."""

    choices: Sequence[Sequence[Any]]
    build: Callable[[Iterator[Any]], Architecture]

    @property
    def sizes(self) -> np.ndarray:
        return np.array([len(values) for values in self.choices])

    def architecture(self, policy: np.ndarray) -> Architecture:
        return self.build(values[i] for values, i in zip(self.choices, policy, strict=True))


def paper_space() -> Space:
    """24 filter counts, 25 kernel heights and widths, and 2 poolings."""
    filters, kernel = tuple(range(32, 209, 16)), tuple(range(1, 12, 2))

    def build(values: Iterator[Any]) -> Dense:
        blocks = tuple(
            tuple(Layer(filters=next(values), kernel=(next(values), next(values))) for _ in block)
            for block in HAND_DESIGNED.blocks
        )
        head_kernel = next(values), next(values)
        return HAND_DESIGNED.but(blocks=blocks, head_kernel=head_kernel, poolings=tuple(values))

    return Space([filters, kernel, kernel] * 24 + [kernel] * 2 + [("max", "average")] * 2, build)


def space_around(start: Architecture) -> tuple[Space, np.ndarray]:
    """The space of a starting network's kind, and that network's policy in it."""
    values, choices, build = _widths(start) if isinstance(start, Dense) else _gru_sizes(start)
    choices = [sorted({value, *usual}) for value, usual in zip(values, choices, strict=True)]
    policy = [usual.index(value) for value, usual in zip(values, choices, strict=True)]
    return Space(choices, build), np.array(policy)


Dimensions = tuple[list[int], list[Sequence[int]], Callable[[Iterator[Any]], Architecture]]


def _widths(start: Dense) -> Dimensions:
    """Every layer's filters. All but a block's last may go down to none, which removes it."""

    def build(values: Iterator[Any]) -> Dense:
        blocks = (tuple(layer.but(filters=next(values)) for layer in b) for b in start.blocks)
        return start.but(blocks=tuple(blocks))

    choices: list[Sequence[int]] = []
    for block in start.blocks:
        choices += [(0, *FILTERS)] * (len(block) - 1) + [FILTERS]
    return [layer.filters for block in start.blocks for layer in block], choices, build


def _gru_sizes(start: MdGru) -> Dimensions:
    def build(values: Iterator[Any]) -> MdGru:
        layers = (layer.but(channels=next(values), kernel=next(values)) for layer in start.layers)
        return start.but(layers=tuple(layers))

    values = [size for layer in start.layers for size in (layer.channels, layer.kernel)]
    return values, [GRU_CHANNELS, GRU_KERNELS] * len(start.layers), build
