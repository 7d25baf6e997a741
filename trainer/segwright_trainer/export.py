"""A trained network as one ONNX file, checked against torch."""

import copy
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from segwright_inference.runtime import onnx_network, uses_gpu
from segwright_shared.card import Method
from segwright_shared.errors import SegwrightError
from segwright_shared.models import HALF_ONNX, INPUT, OUTPUT
from segwright_trainer.mdgru import MdGruNetwork
from segwright_trainer.mdgru_onnx import mdgru_graph
from segwright_trainer.networks import Network

OPSET = 18
GPU_TOLERANCE = 2e-2  # There, ONNX Runtime convolves even a float32 graph in TF32.
PROBABILITY_TOLERANCE = GPU_TOLERANCE if torch.cuda.is_available() else 1e-3


class OneVolume(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        return self.network(image.unsqueeze(0)).squeeze(0)


def export(network: Network, method: Method, path: Path) -> None:
    network = copy.deepcopy(network).cpu().eval()
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(network, MdGruNetwork):
        onnx.save(mdgru_graph(network), path)
    else:
        _trace(network, _example(method, (1, 2, 2)), method.classes, path)
    if not _agrees(network, _example(method, (3, 3, 5)), path, PROBABILITY_TOLERANCE):
        raise SegwrightError("The exported network differs from the trained one: not published.")
    if isinstance(network, MdGruNetwork) and torch.cuda.is_available() and uses_gpu():
        export_half(network, method, path, ".".join(map(str, torch.cuda.get_device_capability())))


def export_half(network: MdGruNetwork, method: Method, path: Path, capability: str) -> None:
    """Add an fp16 twin to the graph at `path`, if it runs here and gives the same answer."""
    half = path.with_name(HALF_ONNX.format(capability))
    onnx.save(mdgru_graph(network, half=True), half)
    with suppress(Exception):  # cuDNN lacks some fp16 kernels, and its errors have no common base.
        if _agrees(network, _example(method, (24, 40, 56)), half, GPU_TOLERANCE):
            return
    half.unlink()


def _agrees(network: Network, image: Tensor, path: Path, tolerance: float) -> bool:
    with torch.no_grad():
        expected = OneVolume(network)(image).softmax(0)
    found = torch.tensor(onnx_network(path)(image.numpy())).softmax(0)
    return torch.allclose(found, expected, rtol=0, atol=tolerance)


def _trace(network: Network, example: Tensor, classes: int, path: Path) -> None:
    """The tracing exporter takes a fraction of a second where torch.export takes many."""
    axes = {1: "z", 2: "y", 3: "x"}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            OneVolume(network).eval(),
            (example,),
            path,
            dynamo=False,
            opset_version=OPSET,
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: axes, OUTPUT: axes},
        )
    graph = onnx.load(path)
    graph.graph.output[0].type.tensor_type.shape.dim[0].dim_value = classes
    onnx.save(graph, path)


def _example(method: Method, multiples: tuple[int, int, int]) -> Tensor:
    shape = np.multiply(method.architecture.multiple, multiples).tolist()
    generator = torch.Generator().manual_seed(0)
    return torch.randn(method.preprocessing.network_channels, *shape, generator=generator)
