"""What training and export ask of every family's network."""

import warnings
from abc import ABC, abstractmethod
from io import BytesIO
from typing import Any, NamedTuple, Self

import onnx
import torch
from torch import Tensor, nn

from segwright_shared.models.architecture import Architecture
from segwright_shared.models.files import INPUT, OUTPUT

OPSET = 18


class VoxelFeatures(NamedTuple):
    """Logits before the last linear map, which with many classes take far less memory.

    `features` is (voxels, width), in the order of (samples, z, y, x). `weight` is (classes, width).
    """

    features: Tensor
    weight: Tensor
    bias: Tensor

    def logits(self, voxels: slice = slice(None)) -> Tensor:
        """(voxels, classes)."""
        return nn.functional.linear(self.features[voxels].float(), self.weight, self.bias)


class Network(nn.Module, ABC):
    """Takes (samples, channels, z, y, x) to logits. `head` is the layer that gives them.

    A subclass is built by `of(architecture, channels, classes, weight_noise)`.
    """

    architecture: Architecture
    head: nn.Linear | nn.Conv2d | nn.Conv3d

    @classmethod
    def of(cls, architecture: Any, channels: int, classes: int, weight_noise: bool) -> Network:
        return cls(architecture, channels, classes, weight_noise)

    @abstractmethod
    def voxel_features(self, image: Tensor) -> VoxelFeatures:
        """What `forward` computes, in the form and by the route that suit training."""

    @abstractmethod
    def inherit(self, parent: Self, images: Tensor) -> None:
        """Take what fits of a parent's weights. `images` is a training batch, to compare on."""

    def onnx_graph(self, example: Tensor) -> onnx.ModelProto:
        """For one volume of any size. Tracing takes under a second, and torch.export many."""
        axes, file = {1: "z", 2: "y", 3: "x"}, BytesIO()
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                OneVolume(self).eval(),
                (example,),
                file,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=OPSET,
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_axes={INPUT: axes, OUTPUT: axes},
            )
        graph = onnx.load_from_string(file.getvalue())
        graph.graph.output[0].type.tensor_type.shape.dim[0].dim_value = len(self.head.weight)
        return graph

    def half_onnx_graph(self) -> onnx.ModelProto | None:
        """The same in fp16, for a family that gains by it on a GPU."""
        return None


class OneVolume(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        return self.network(image.unsqueeze(0)).squeeze(0)
