"""The two kinds of network as plain data, with their cost."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from segwright_shared.records import Model


class Layer(Model):
    """A convolution, batch norm and activation. With no filters, the layer is left out."""

    filters: int = Field(ge=0)
    kernel: tuple[int, ...]


class Wiring(NamedTuple):
    """A layer in its place. `sources` names what it reads, in order, with each one's width."""

    name: str
    layer: Layer
    level: int
    sources: dict[str, int]

    @property
    def weights(self) -> int:
        return sum(self.sources.values()) * self.layer.filters * math.prod(self.layer.kernel)


class Dense(Model):
    """An encoder-decoder of dense blocks; 2D or 3D, as its kernels are.

    The first `len(poolings) + 1` blocks go down and the last `len(poolings)` each follow an
    upsampling. Any block between them stays at the lowest level.
    """

    kind: Literal["dense"] = "dense"
    blocks: tuple[tuple[Layer, ...], ...]
    poolings: tuple[Literal["max", "average"], ...]
    head_kernel: tuple[int, ...]
    skips: bool
    activation: Literal["swish", "relu"]

    @property
    def dimensions(self) -> int:
        return len(self.head_kernel)

    @property
    def multiple(self) -> tuple[int, int, int]:
        """What an input's (z, y, x) sizes must be multiples of."""
        factor = 2 ** len(self.poolings)
        return (factor if self.dimensions == 3 else 1, factor, factor)

    def wiring(self, channels: int, classes: int) -> Iterator[Wiring]:
        """Every layer in the order that it runs, and last the head."""
        handed_on = {"image": channels}
        at_level: dict[int, dict[str, int]] = {}
        previous_level = 0
        for b, block in enumerate(self.blocks):
            level = min(b, len(self.poolings), len(self.blocks) - 1 - b)
            sources = dict(handed_on)
            if self.skips and level < previous_level:
                sources |= at_level[level]
            for index, layer in enumerate(block):
                if layer.filters:
                    name = f"block{b}_layer{index}"
                    yield Wiring(name, layer, level, dict(sources))
                    handed_on = {name: layer.filters}
                    sources |= handed_on
            at_level[level], previous_level = handed_on, level
        yield Wiring("head", Layer(filters=classes, kernel=self.head_kernel), 0, handed_on)

    def macs_per_voxel(self, channels: int, classes: int) -> float:
        layers = self.wiring(channels, classes)
        return sum(wiring.weights / 2 ** (wiring.level * self.dimensions) for wiring in layers)

    def weights(self, channels: int, classes: int) -> float:
        return sum(wiring.weights for wiring in self.wiring(channels, classes))


class GruLayer(Model):
    """Six convolutional GRUs, then a voxel-wise linear layer; the last one's gives the classes."""

    channels: int = Field(gt=0)
    kernel: int = Field(gt=0)
    linear: int | None = None


class MdGru(Model):
    kind: Literal["mdgru"] = "mdgru"
    layers: tuple[GruLayer, ...]

    @property
    def dimensions(self) -> int:
        return 3

    @property
    def multiple(self) -> tuple[int, int, int]:
        return (1, 1, 1)

    def macs_per_voxel(self, channels: int, classes: int) -> float:
        total = 0
        for layer in self.layers:
            gates = 6 * 3 * layer.channels * (channels + layer.channels) * layer.kernel**2
            channels = layer.linear or classes
            total += gates + layer.channels * channels
        return total

    def weights(self, channels: int, classes: int) -> float:
        """Each is used once a voxel."""
        return self.macs_per_voxel(channels, classes)


Architecture = Annotated[Dense | MdGru, Field(discriminator="kind")]
