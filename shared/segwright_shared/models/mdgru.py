"""The multi-dimensional GRU as plain data."""

import math
from typing import Literal

from pydantic import Field

from segwright_shared.models.architecture import Architecture, KernelSize, LayerRow, Shape
from segwright_shared.models.dense import Dense
from segwright_shared.records import FrozenRecord


class GruLayer(FrozenRecord):
    """Six convolutional GRUs, then a voxel-wise linear layer; the last one's gives the classes."""

    channels: int = Field(gt=0)
    kernel: KernelSize
    linear: int | None = Field(default=None, gt=0)


class MdGru(Architecture):
    """The layers run on the image; or at the lowest level of an `encoder_decoder`.

    There they are cheap, and their output is added to the features that they read.
    """

    kind: Literal["mdgru"] = "mdgru"
    layers: tuple[GruLayer, ...] = Field(min_length=1)
    encoder_decoder: Dense | None = None
    is_recurrent = True

    @property
    def dimensions(self) -> int:
        return 3

    @property
    def multiple(self) -> Shape:
        return self.encoder_decoder.multiple if self.encoder_decoder else (1, 1, 1)

    @property
    def full_size_width(self) -> int:
        if dense := self.encoder_decoder:
            return dense.full_size_width
        return max(layer.channels for layer in self.layers)

    @property
    def features_per_voxel(self) -> float:
        """Each of a layer's six GRUs keeps about eight values for each channel."""
        own = 6 * 8 * sum(layer.channels for layer in self.layers) / math.prod(self.multiple)
        return own + (self.encoder_decoder.features_per_voxel if self.encoder_decoder else 0)

    def macs_per_voxel(self, channels: int, classes: int) -> float:
        """A GRU's weight is used once for each voxel of its level."""
        if dense := self.encoder_decoder:
            own = self._gru_weights(dense.lowest_width, dense.lowest_width)
            return dense.macs_per_voxel(channels, classes) + own / math.prod(self.multiple)
        return self._gru_weights(channels, classes)

    def weights(self, channels: int, classes: int) -> float:
        if dense := self.encoder_decoder:
            own = self._gru_weights(dense.lowest_width, dense.lowest_width)
            return dense.weights(channels, classes) + own
        return self._gru_weights(channels, classes)

    def layer_rows(self) -> list[LayerRow]:
        rows = []
        for n, layer in enumerate(self.layers, 1):
            text = f"{layer.channels} channels, {layer.kernel}\N{MULTIPLICATION SIGN}{layer.kernel}"
            rows.append(LayerRow(f"MD-GRU {n}", text, layer.channels))
            if layer.linear:
                rows.append(LayerRow(f"Linear {n}", f"{layer.linear} channels", layer.linear))
        if dense := self.encoder_decoder:
            around = dense.layer_rows()
            below = sum(len(block) + 1 for block in dense.blocks[: len(dense.poolings) + 1]) - 1
            return [*around[:below], *rows, *around[below:]]
        return rows

    def _gru_weights(self, inputs: int, outputs: int) -> int:
        total = 0
        for layer in self.layers:
            gates = 6 * 3 * layer.channels * (inputs + layer.channels) * layer.kernel**2
            inputs = layer.linear or outputs
            total += gates + layer.channels * inputs
        return total
