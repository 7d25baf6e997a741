"""The dense encoder-decoder, built from its spec."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from segwright_shared.models.dense import Dense, WiredLayer
from segwright_trainer.networks.dense.inheritance import inherit_dense
from segwright_trainer.networks.network import Network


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

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.convolution(x)))


class DenseNetwork(Network):
    """A 2D network treats each slice alone. It has no weight noise."""

    architecture: Dense
    head: nn.Conv2d | nn.Conv3d

    def __init__(
        self, architecture: Dense, channels: int, classes: int, weight_noise: bool = False
    ) -> None:
        super().__init__()
        self.architecture = architecture
        *self.wirings, self.head_wiring = architecture.wiring(channels, classes)
        self.layers = nn.ModuleDict({w.name: DenseLayer(w, architecture) for w in self.wirings})
        self.head = convolution(self.head_wiring, bias=True)
        self.flat = architecture.dimensions == 2
        layout = torch.channels_last if self.flat else torch.channels_last_3d
        self.to(memory_format=layout)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> Tensor:
        x = image.transpose(1, 2).flatten(0, 1) if self.flat else image
        features = {("image", 0): x}
        made_at = {"image": 0}
        for name, _, level, sources in self.wirings:
            for source in sources:
                if (source, level) not in features:
                    made = features[source, made_at[source]]
                    features[source, level] = self._resized(made, made_at[source], level)
            inputs = [features[source, level] for source in sources]
            x = self.layers[name](torch.cat(inputs, 1) if len(inputs) > 1 else inputs[0])
            features[name, level], made_at[name] = x, level
        logits = self.head(x)
        if self.flat:
            return logits.reshape(image.shape[0], -1, *logits.shape[1:]).transpose(1, 2)
        return logits

    def inherit(self, parent: Self, images: Tensor) -> None:
        inherit_dense(self, parent, images)

    def _resized(self, x: Tensor, level: int, new_level: int) -> Tensor:
        if new_level < level:
            # Trilinear upsampling has no fast kernel on a CPU, in torch or in ONNX Runtime.
            mode = "bilinear" if self.flat else "nearest"
            return functional.interpolate(x, scale_factor=2.0, mode=mode)
        if self.architecture.poolings[level] == "max":
            return (functional.max_pool2d if self.flat else functional.max_pool3d)(x, 2)
        return (functional.avg_pool2d if self.flat else functional.avg_pool3d)(x, 2)
