"""A trained network as ONNX files, checked against torch."""

import copy
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from segwright_inference.graphs.layers import read_layers
from segwright_inference.graphs.stacked import stacked_graph
from segwright_inference.runtimes.onnx_runtime import onnx_session, session_runner, uses_gpu
from segwright_shared.errors import SegwrightError
from segwright_shared.models.files import cpu_graph
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.workspace.paths import CPU_ONNX, HALF_ONNX
from segwright_trainer.networks.network import Network, OneVolume

GPU_TOLERANCE = 2e-2  # There, ONNX Runtime convolves even a float32 graph in TF32.
PROBABILITY_TOLERANCE = GPU_TOLERANCE if torch.cuda.is_available() else 1e-3


def export(network: Network, config: InferenceConfig, path: Path) -> None:
    network = copy.deepcopy(network).cpu().eval()
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(network.onnx_graph(_example(config, (1, 2, 2))), path)
    export_for_cpu(path)
    if not _agrees(
        network, _example(config, (3, 3, 5)), {path, cpu_graph(path)}, PROBABILITY_TOLERANCE
    ):
        raise SegwrightError("The exported network differs from the trained one: not published.")
    if torch.cuda.is_available() and uses_gpu():
        export_half(network, config, path, ".".join(map(str, torch.cuda.get_device_capability())))


def export_for_cpu(path: Path) -> None:
    """Give the graph at `path` its float32 copy for a CPU, which only a 3D network gains by."""
    path.with_name(CPU_ONNX).unlink(missing_ok=True)
    if (layers := read_layers(path)) and layers.is_3d:
        onnx.save(stacked_graph(layers), path.with_name(CPU_ONNX))


def export_half(network: Network, config: InferenceConfig, path: Path, capability: str) -> None:
    """Add an fp16 copy of the graph at `path`, if it runs here and gives the same answer."""
    if (graph := network.half_onnx_graph()) is None:
        return
    onnx.save(graph, half := path.with_name(HALF_ONNX.format(capability)))
    with suppress(Exception):  # cuDNN lacks some fp16 kernels, and its errors have no common base.
        if _agrees(network, _example(config, (24, 40, 56)), {half}, GPU_TOLERANCE):
            return
    half.unlink()


def _agrees(network: Network, image: Tensor, paths: set[Path], tolerance: float) -> bool:
    with torch.no_grad():
        expected = OneVolume(network)(image).softmax(0)
    runners = (session_runner(onnx_session(each)) for each in paths)
    found = (torch.tensor(runner(image.numpy())).softmax(0) for runner in runners)
    return all(torch.allclose(each, expected, rtol=0, atol=tolerance) for each in found)


def _example(config: InferenceConfig, multiples: tuple[int, int, int]) -> Tensor:
    shape = np.multiply(config.architecture.multiple, multiples).tolist()
    generator = torch.Generator().manual_seed(0)
    return torch.randn(config.preprocessing.network_channels, *shape, generator=generator)
