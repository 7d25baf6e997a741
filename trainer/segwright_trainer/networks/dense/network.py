"""The dense encoder-decoder, built from its spec."""

from functools import cache, reduce
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from segwright_shared.models.dense import Dense, WiredLayer
from segwright_trainer.networks.dense.inheritance import inherit_dense
from segwright_trainer.networks.network import Network, VoxelFeatures


class Swish(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.beta = nn.Parameter(torch.ones(()))

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.beta * x)


def convolution(wiring: WiredLayer, bias: bool) -> nn.Conv2d | nn.Conv3d:
    kind = nn.Conv2d if len(wiring.layer.kernel) == 2 else nn.Conv3d
    inputs, kernel = sum(wiring.sources.values()), wiring.layer.kernel
    padding = tuple(size // 2 for size in kernel)
    return kind(inputs, wiring.layer.filters, kernel, padding=padding, bias=bias)  # type: ignore[arg-type]


class DenseLayer(nn.Module):
    def __init__(self, wiring: WiredLayer, architecture: Dense) -> None:
        super().__init__()
        norm = nn.BatchNorm2d if architecture.dimensions == 2 else nn.BatchNorm3d
        self.convolution = convolution(wiring, bias=False)
        self.norm = norm(wiring.layer.filters)
        self.activation = Swish() if architecture.activation == "swish" else nn.ReLU(inplace=True)

    def forward(self, inputs: list[Tensor], coarse: Tensor | None = None) -> Tensor:
        """`coarse` stands for a first input that is its nearest-neighbour upsampling."""
        if coarse is None:
            return self.activation(self.norm(self.convolution(_joined(inputs))))
        weight = self.convolution.weight
        first, rest = weight.split([coarse.shape[1], weight.shape[1] - coarse.shape[1]], dim=1)
        x = convolve_upsampled(coarse, first)
        if inputs:
            convolve = functional.conv2d if x.ndim == 4 else functional.conv3d
            x = x.add_(convolve(_joined(inputs), rest, padding=self.convolution.padding))
        return self.activation(self.norm(x))


def convolve_upsampled(x: Tensor, weight: Tensor) -> Tensor:
    """The convolution of `x` with each voxel doubled, in 8/27 of the multiply-adds (4/9 in 2D).

    Taps that fall on copies of one voxel are summed, which gives a transposed convolution.
    """
    kernel = weight.shape[2:]
    summed = weight.transpose(0, 1).flatten(2) @ _tap_sums(kernel, weight.device)
    convolve = functional.conv_transpose2d if len(kernel) == 2 else functional.conv_transpose3d
    summed = summed.unflatten(2, [size + 1 for size in kernel])
    return convolve(x, summed, stride=2, padding=[size // 2 for size in kernel])


@cache
def _tap_sums(kernel: tuple[int, ...], device: torch.device) -> Tensor:
    """(taps, transposed taps). Along an axis, the taps are reversed and neighbours are summed."""
    pairs = (torch.eye(n, n + 1) + torch.eye(n, n + 1).roll(1, 1) for n in kernel)
    return reduce(torch.kron, (matrix.flip(0) for matrix in pairs)).to(device)


def _joined(inputs: list[Tensor]) -> Tensor:
    return torch.cat(inputs, 1) if len(inputs) > 1 else inputs[0]


class DenseNetwork(Network):
    """A 2D network treats each slice alone. It has no weight noise."""

    head: nn.Conv2d | nn.Conv3d

    def __init__(
        self, architecture: Dense, channels: int, classes: int, weight_noise: bool = False
    ) -> None:
        super().__init__()
        self.architecture = self.dense = architecture
        *self.wirings, self.head_wiring = architecture.wiring(channels, classes)
        self.layers = nn.ModuleDict({w.name: DenseLayer(w, architecture) for w in self.wirings})
        self.head = convolution(self.head_wiring, bias=True)
        lowest = f"block{len(architecture.poolings)}_"
        self.encoder_end = [name for name in self.layers if name.startswith(lowest)][-1]
        self.flat = architecture.dimensions == 2
        layout = torch.channels_last if self.flat else torch.channels_last_3d
        self.to(memory_format=layout)

    def forward(self, image: Tensor) -> Tensor:
        logits = self.head(self._features(image))
        if self.flat:
            return logits.reshape(image.shape[0], -1, *logits.shape[1:]).transpose(1, 2)
        return logits

    def voxel_features(self, image: Tensor) -> VoxelFeatures:
        x, weight, bias = self._features(image), self.head.weight.flatten(1), self.head.bias
        assert bias is not None
        if max(self.dense.head_kernel) > 1:
            x = self.head(x)
            weight, bias = torch.eye(len(bias), device=bias.device), torch.zeros_like(bias)
        return VoxelFeatures(x.movedim(1, -1).flatten(0, -2), weight, bias)

    def inherit(self, parent: Self, images: Tensor) -> None:
        inherit_dense(self, parent, images)

    def _features(self, image: Tensor) -> Tensor:
        """The last layer's output. An export keeps the upsampling as an operator of its own."""
        joins_upsampling = self.dense.upsampling == "nearest" and not torch.jit.is_tracing()
        x = image.transpose(1, 2).flatten(0, 1) if self.flat else image
        features = {("image", 0): x}
        made_at = {"image": 0}
        for name, _, level, sources in self.wirings:
            inputs, coarse = [], None
            for source in sources:
                made = features[source, made_at[source]]
                if joins_upsampling and made_at[source] > level:
                    coarse = made
                    continue
                if (source, level) not in features:
                    features[source, level] = self._resized(made, made_at[source], level)
                inputs.append(features[source, level])
            x = self.layers[name](inputs, coarse)
            if name == self.encoder_end:
                x = self._bridge(x, samples=image.shape[0])
            features[name, level], made_at[name] = x, level
        return x

    def _bridge(self, x: Tensor, samples: int) -> Tensor:
        """From the encoder to the decoder."""
        return x

    def _resized(self, x: Tensor, level: int, new_level: int) -> Tensor:
        if new_level < level:
            return functional.interpolate(x, scale_factor=2.0, mode=self.dense.upsampling)
        if self.dense.poolings[level] == "max":
            return (functional.max_pool2d if self.flat else functional.max_pool3d)(x, 2)
        return (functional.avg_pool2d if self.flat else functional.avg_pool3d)(x, 2)
