"""The graphs that a CPU runs in place of the exported one."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

from segwright_inference.graphs.int8 import int8_graph
from segwright_inference.graphs.layers import read_layers
from segwright_inference.runtimes.loading import load_runner
from segwright_inference.runtimes.onnx_runtime import onnx_runner, onnx_session, session_runner
from segwright_searcher.planning.dense import starting_network
from segwright_shared.models.dense import Dense, Layer
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import CPU_ONNX, ONNX, Workspace
from segwright_trainer.networks.dense.network import DenseNetwork
from segwright_trainer.networks.network import OneVolume
from segwright_trainer.publishing.export import export
from tests.support.models import card_for, publish_graph, threshold_config
from tests.support.programs import program
from tests.support.stack import Stack


def uneven(dimensions, **changes):
    widths = ([5, 3], [16, 0, 7], [9], [6, 17], [3, 8])
    return Dense(
        blocks=[[Layer(filters=n, kernel=(3,) * dimensions) for n in block] for block in widths],
        poolings=("max", "max"),
        head_kernel=(1,) * dimensions,
        skips=True,
        activation="relu",
    ).replace(**changes)


def exported(architecture, path, change=lambda network: None):
    torch.manual_seed(0)
    config = threshold_config(["a", "b"], ["T1", "T2"], architecture=architecture)
    network = DenseNetwork(architecture, 2, 3)
    change(network)
    for _ in range(30):  # Batch norm's statistics keep every layer's signal alive.
        network(torch.randn(1, 2, 8, 16, 16))
    export(network, config, path)
    return config, lambda image: OneVolume(network.eval())(torch.tensor(image)).detach().numpy()


def noise(*shape):
    return np.random.default_rng(0).standard_normal((2, *shape), np.float32)


@pytest.mark.parametrize(
    "architecture", [starting_network(3, 3), uneven(3), uneven(3, skips=False)]
)
def test_stacked_slices_give_the_logits_of_3d_convolutions(architecture, tmp_path):
    _, network = exported(architecture, tmp_path / "model.onnx")
    weights = onnx.load(tmp_path / CPU_ONNX).graph.initializer
    assert max(len(each.dims) for each in weights) == 4
    for image in (noise(4, 4, 4), noise(12, 8, 20)):
        found = onnx_runner(tmp_path / "model.onnx")(image)
        np.testing.assert_allclose(found, network(image), atol=1e-4)


@pytest.mark.parametrize("changes", [{"activation": "swish"}, {"poolings": ("max", "average")}])
def test_other_networks_run_as_they_were_exported(changes, tmp_path):
    exported(uneven(3, **changes), tmp_path / "model.onnx")
    assert not (tmp_path / CPU_ONNX).exists()


def test_a_model_published_without_a_graph_for_a_cpu_gets_one_as_it_loads(workspace, tmp_path):
    config, _ = exported(uneven(3), tmp_path / "model.onnx")
    model = publish_graph(workspace, "old", config, onnx.load(tmp_path / "model.onnx"))
    image = noise(8, 8, 8)
    assert np.array_equal(load_runner(model)(image), onnx_runner(tmp_path / "model.onnx")(image))
    assert list(model.onnx.parent.iterdir()) == [model.onnx]


def in_int8(path, network):
    image = noise(8, 12, 20)
    graph = int8_graph(read_layers(path), [image])
    errors = session_runner(onnx_session(graph.SerializeToString()))(image) - network(image)
    assert errors.std() < 0.1 * network(image).std(axis=(1, 2, 3)).mean()
    return graph.graph


@pytest.mark.parametrize(
    "architecture",
    [
        uneven(2),
        uneven(2, bilinear=False),
        uneven(2, poolings=("average", "max")),
        uneven(3),
        starting_network(3, 3),
    ],
)
def test_int8_is_close_and_cannot_overflow_without_vnni(architecture, tmp_path):
    _, network = exported(architecture, path := tmp_path / "model.onnx")
    constants = map(onnx.numpy_helper.to_array, in_int8(path, network).initializer)
    largest = max(np.abs(each).max() for each in constants if each.dtype == np.int8)
    assert 2 * 255 * int(largest) < 2**15


class AcrossSlices(torch.nn.Module):
    def __init__(self, layer, width):
        super().__init__()
        self.layer, self.along_z = layer, torch.nn.Conv1d(width, width, 3, padding=1)

    def forward(self, *inputs):
        x = self.layer(*inputs)
        mixed = self.along_z(x.mean((2, 3)).T[None]).squeeze(0).T
        return x - 3 * mixed.relu()[:, :, None, None] + x.roll(1, 0)


def test_int8_passes_through_operators_that_it_does_not_know(tmp_path):
    def change(network):
        network.layers["block2_layer0"] = AcrossSlices(network.layers["block2_layer0"], 9)

    _, network = exported(uneven(2), path := tmp_path / "model.onnx", change)
    operators = [node.op_type for node in in_int8(path, network).node]
    assert operators.count("Conv") == 1
    assert operators.count("QLinearConv") >= 9


@pytest.fixture
def saturating(tmp_path):
    """An int8 graph with the largest weights, and an image that drives it past its range."""

    def change(network):
        for layer in network.layers.values():
            layer.convolution.weight.data.fill_(0.1)

    config, _ = exported(uneven(3), path := tmp_path / "files" / ONNX, change)
    onnx.save(int8_graph(read_layers(path), [noise(8, 12, 20)]), path.with_name(CPU_ONNX))
    return config.replace(precision="int8"), path, 3 * noise(8, 12, 20)


ON_ANOTHER_CPU = """
import sys, pathlib, numpy
from numpy._core._multiarray_umath import __cpu_features__ as has
from segwright_inference.runtimes.onnx_runtime import onnx_runner
assert not has["AVX512VNNI"]
numpy.save(sys.argv[2], onnx_runner(pathlib.Path(sys.argv[1]))(numpy.load(sys.argv[2])))
"""


@pytest.mark.slow
def test_int8_gives_the_same_on_a_cpu_without_vnni(saturating, tmp_path):
    """Valgrind's CPU has nothing newer than AVX2."""
    _, path, image = saturating
    np.save(array := tmp_path / "array.npy", image)
    emulator = [program("valgrind"), "--quiet", "--tool=none"]
    subprocess.run([*emulator, sys.executable, "-c", ON_ANOTHER_CPU, path, array], check=True)
    np.testing.assert_allclose(np.load(array), onnx_runner(path)(image), atol=1e-4)


@pytest.mark.slow
def test_triton_runs_the_int8_graph_on_a_cpu(saturating, tmp_path, monkeypatch):
    config, path, image = saturating
    expected = onnx_runner(path)(image)
    assert not np.allclose(expected, session_runner(onnx_session(path))(image), atol=0.01)
    with Stack(tmp_path) as stack:
        stack.up("triton")
        monkeypatch.setenv("SEGWRIGHT_TRITON_URL", stack.triton_url)
        models = ModelRegistry(Workspace(stack.home))
        model = models.publish(card_for("integers", config), tmp_path / "files")
        np.testing.assert_allclose(load_runner(model)(image), expected, atol=1e-4)
