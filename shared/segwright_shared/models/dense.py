"""The dense encoder-decoder as plain data."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple, Self

from pydantic import Field, ValidationInfo, model_validator

from segwright_shared.models.architecture import Architecture, KernelSize, LayerRow, Shape, require
from segwright_shared.records import FrozenRecord


class Layer(FrozenRecord):
    """A convolution, batch norm and activation. With no filters, the layer is left out."""

    filters: int = Field(ge=0)
    kernel: tuple[KernelSize, ...]


class WiredLayer(NamedTuple):
    """A layer in its place. `sources` names what it reads, in order, with each one's width."""

    name: str
    layer: Layer
    level: int
    sources: dict[str, int]

    @property
    def weights(self) -> int:
        return sum(self.sources.values()) * self.layer.filters * math.prod(self.layer.kernel)


class Dense(Architecture):
    """An encoder-decoder of dense blocks; 2D or 3D, as its kernels are.

    The first `len(poolings) + 1` blocks go down and the last `len(poolings)` each follow an
    upsampling. Any block between them stays at the lowest level. A 2D network upsamples
    bilinearly unless `bilinear` is false; otherwise, and in 3D, each voxel is doubled.
    """

    kind: Literal["dense"] = "dense"
    blocks: tuple[tuple[Layer, ...], ...]
    poolings: tuple[Literal["max", "average"], ...]
    head_kernel: tuple[KernelSize, ...]
    skips: bool
    activation: Literal["swish", "relu"]
    bilinear: bool = True

    @model_validator(mode="after")
    def _can_be_built(self, info: ValidationInfo) -> Self:
        sides = {len(layer.kernel) for block in self.blocks for layer in block}
        is_uniform = sides | {self.dimensions} in ({2}, {3})
        require(is_uniform, "all kernels have two sizes, or all have three", info)
        least = 2 * len(self.poolings) + 1
        require(len(self.blocks) >= least, f"these poolings need at least {least} blocks", info)
        has_filters = all(any(layer.filters for layer in block) for block in self.blocks)
        require(has_filters, "every block needs a layer with filters", info)
        return self

    @property
    def dimensions(self) -> int:
        return len(self.head_kernel)

    @property
    def upsampling(self) -> Literal["bilinear", "nearest"]:
        """Trilinear upsampling has no fast kernel on a CPU, in torch or in ONNX Runtime."""
        return "bilinear" if self.bilinear and self.dimensions == 2 else "nearest"

    @property
    def multiple(self) -> Shape:
        factor = 2 ** len(self.poolings)
        return (factor if self.dimensions == 3 else 1, factor, factor)

    @property
    def full_size_width(self) -> int:
        return sum(layer.filters for layer in self.blocks[-1])

    @property
    def lowest_width(self) -> int:
        """Of the encoder's last layer."""
        return [layer.filters for layer in self.blocks[len(self.poolings)] if layer.filters][-1]

    @property
    def features_per_voxel(self) -> float:
        """A layer's joined inputs, and its output before and after the norm and the activation."""
        *layers, _ = self.wiring(channels=1, classes=1)
        copies = 4 if self.activation == "swish" else 2
        return sum(
            (sum(sources.values()) + copies * layer.filters) / 2 ** (level * self.dimensions)
            for _, layer, level, sources in layers
        )

    def wiring(self, channels: int, classes: int) -> Iterator[WiredLayer]:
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
                    yield WiredLayer(name, layer, level, dict(sources))
                    handed_on = {name: layer.filters}
                    sources |= handed_on
            at_level[level], previous_level = handed_on, level
        yield WiredLayer("head", Layer(filters=classes, kernel=self.head_kernel), 0, handed_on)

    def macs_per_voxel(self, channels: int, classes: int) -> float:
        layers = self.wiring(channels, classes)
        return sum(wiring.weights / 2 ** (wiring.level * self.dimensions) for wiring in layers)

    def weights(self, channels: int, classes: int) -> float:
        return sum(wiring.weights for wiring in self.wiring(channels, classes))

    def layer_rows(self) -> list[LayerRow]:
        def sizes(kernel: tuple[int, ...]) -> str:
            return "\N{MULTIPLICATION SIGN}".join(map(str, kernel))

        rows = []
        for b, block in enumerate(self.blocks, 1):
            for n, layer in enumerate(block, 1):
                text = (
                    f"{layer.filters} filters, {sizes(layer.kernel)}"
                    if layer.filters
                    else "Left out"
                )
                rows.append(LayerRow(f"Block {b}, layer {n}", text, layer.filters))
            if b <= len(self.poolings):
                rows.append(LayerRow(f"Pooling {b}", self.poolings[b - 1].capitalize()))
        return [*rows, LayerRow("Output", sizes(self.head_kernel))]
