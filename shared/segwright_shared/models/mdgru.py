"""The multi-dimensional GRU as plain data."""

from typing import Literal

from pydantic import Field

from segwright_shared.models.architecture import Architecture, KernelSize, LayerRow, Shape
from segwright_shared.records import FrozenRecord


class GruLayer(FrozenRecord):
    """Six convolutional GRUs, then a voxel-wise linear layer; the last one's gives the classes."""

    channels: int = Field(gt=0)
    kernel: KernelSize
    linear: int | None = Field(default=None, gt=0)


class MdGru(Architecture):
    kind: Literal["mdgru"] = "mdgru"
    layers: tuple[GruLayer, ...] = Field(min_length=1)
    is_recurrent = True

    @property
    def dimensions(self) -> int:
        return 3

    @property
    def multiple(self) -> Shape:
        return (1, 1, 1)

    @property
    def full_size_width(self) -> int:
        return max(layer.channels for layer in self.layers)

    @property
    def features_per_voxel(self) -> float:
        """Each of a layer's six GRUs keeps about eight values for each channel."""
        return 6 * 8 * sum(layer.channels for layer in self.layers)

    def macs_per_voxel(self, channels: int, classes: int) -> float:
        total = 0
        for layer in self.layers:
            gates = 6 * 3 * layer.channels * (channels + layer.channels) * layer.kernel**2
            channels = layer.linear or classes
            total += gates + layer.channels * channels
        return total

    def weights(self, channels: int, classes: int) -> float:
        """Each weight is used once for each voxel."""
        return self.macs_per_voxel(channels, classes)

    def layer_rows(self) -> list[LayerRow]:
        rows = []
        for n, layer in enumerate(self.layers, 1):
            text = f"{layer.channels} channels, {layer.kernel}\N{MULTIPLICATION SIGN}{layer.kernel}"
            rows.append(LayerRow(f"MD-GRU {n}", text, layer.channels))
            if layer.linear:
                rows.append(LayerRow(f"Linear {n}", f"{layer.linear} channels", layer.linear))
        return rows
