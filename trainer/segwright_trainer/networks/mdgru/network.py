"""The multi-dimensional GRU network of Andermatt, Pezold and Cattin."""

from typing import Self

import onnx
import torch
from torch import Tensor, nn

from segwright_shared.models.mdgru import GruLayer, MdGru
from segwright_trainer.networks.mdgru.onnx_graph import mdgru_graph
from segwright_trainer.networks.mdgru.sweep import AXES, DIRECTIONS, GATES, sweep
from segwright_trainer.networks.network import Network, VoxelFeatures

# At the start, the mean of six gated states varies about a quarter as much as the layer's input.
LINEAR_GAIN = 4


class MdGruLayer(nn.Module):
    """Six convolutional GRUs. Takes (samples, z, y, x, channels) to the mean of their states.

    Weights are (axis, direction, gate, out, in, k, k). The gates are in the order of torch's own
    GRU: reset, update, candidate.
    """

    def __init__(self, layer: GruLayer, inputs: int, weight_noise: bool) -> None:
        super().__init__()
        outputs, kernel = (AXES, DIRECTIONS, GATES, layer.channels), (layer.kernel, layer.kernel)
        self.weight_noise = weight_noise
        self.input_weight = nn.Parameter(torch.empty(*outputs, inputs, *kernel))
        self.state_weight = nn.Parameter(torch.empty(*outputs, layer.channels, *kernel))
        self.bias = nn.Parameter(torch.zeros(outputs))
        nn.init.normal_(self.input_weight, std=inputs**-0.5 / layer.kernel)
        nn.init.normal_(self.state_weight, std=layer.channels**-0.5 / layer.kernel)
        nn.init.ones_(self.bias[:, :, :2])

    def forward(self, x: Tensor) -> Tensor:
        weights = zip(
            self._noisy(self.input_weight), self._noisy(self.state_weight), self.bias, strict=True
        )
        z_states, y_states, x_states = (
            sweep(x.movedim(axis, 0), *of_axis).movedim(0, axis)
            for axis, of_axis in enumerate(weights, start=1)
        )
        return (z_states + y_states + x_states) / (AXES * DIRECTIONS)

    def _noisy(self, weight: Tensor) -> Tensor:
        """Gaussian dropout of one half: each weight times N(1, 1), drawn once a pass."""
        if self.weight_noise and self.training:
            return weight * (1 + torch.randn_like(weight))
        return weight


class MdGruNetwork(Network):
    head: nn.Linear

    def __init__(
        self, architecture: MdGru, channels: int, classes: int, weight_noise: bool = False
    ) -> None:
        super().__init__()
        self.architecture, self.channels = architecture, channels
        *hidden, last = architecture.layers
        widths = [channels, *(layer.linear or classes for layer in hidden)]
        self.layers = nn.ModuleList(
            MdGruLayer(layer, inputs, weight_noise)
            for layer, inputs in zip(architecture.layers, widths, strict=True)
        )
        self.linears = nn.ModuleList(
            _linear(layer.channels, outputs)
            for layer, outputs in zip(hidden, widths[1:], strict=True)
        )
        self.head = _linear(last.channels, classes)

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self._features(image)).movedim(-1, 1)

    def voxel_features(self, image: Tensor) -> VoxelFeatures:
        return VoxelFeatures(self._features(image).flatten(0, -2), self.head.weight, self.head.bias)

    def _features(self, image: Tensor) -> Tensor:
        x = self.layers[0](image.movedim(1, -1))
        for linear, layer in zip(self.linears, list(self.layers)[1:], strict=True):
            x = layer(torch.tanh(linear(x)))
        return x

    def onnx_graph(self, example: Tensor) -> onnx.ModelProto:
        """Tracing would unroll the recurrence to the example's size."""
        return mdgru_graph(self)

    def half_onnx_graph(self) -> onnx.ModelProto:
        return mdgru_graph(self, half=True)

    @torch.no_grad()
    def inherit(self, parent: Self, images: Tensor) -> None:
        """Take the parent's weights wherever the two overlap.

        Where this network is wider or has larger kernels, it computes what the parent does: its
        new channels keep their random inputs, and no inherited channel reads them yet.
        """
        inherited = dict(parent.named_parameters())
        for name, weight in self.named_parameters():
            if name not in inherited:
                continue
            if name.endswith("bias"):
                _copy_overlap(weight[..., None], inherited[name][..., None], kernel_axes=0)
            else:
                _copy_overlap(weight, inherited[name], kernel_axes=2 if weight.ndim > 2 else 0)


def _linear(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs)
    nn.init.normal_(linear.weight, std=LINEAR_GAIN * inputs**-0.5)
    nn.init.zeros_(linear.bias)
    return linear


def _copy_overlap(target: Tensor, source: Tensor, kernel_axes: int) -> None:
    """Both are (..., out, in, *kernel). Kernels meet at their centres."""
    out_axis = -kernel_axes - 2
    outputs = min(target.shape[out_axis], source.shape[out_axis])
    target, source = target.narrow(out_axis, 0, outputs), source.narrow(out_axis, 0, outputs)
    margins = [(target.shape[-1] - source.shape[-1]) // 2] * 2 * kernel_axes
    more_inputs = target.shape[out_axis + 1] - source.shape[out_axis + 1]
    target.copy_(nn.functional.pad(source, [*margins, 0, more_inputs]))
