"""Networks in a real Triton, started as the compose file starts it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import parser
from tritonclient.grpc import InferenceServerClient

from segwright_inference.graphs.ensemble import ensemble_graph
from segwright_inference.pipeline import segment_files
from segwright_inference.runtimes import triton, triton_memory, triton_models
from segwright_inference.runtimes.loading import load_runner
from segwright_inference.runtimes.onnx_runtime import onnx_runner
from segwright_shared.errors import SegwrightError, UnavailableError
from segwright_shared.io.inputs import Input
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import ONNX, Workspace
from tests.support.http import nifti_bytes
from tests.support.models import (
    card_for,
    publish_graph,
    publish_threshold_model,
    threshold_config,
    threshold_graph,
)
from tests.support.plain_mdgru import architecture
from tests.support.programs import eventually
from tests.support.stack import Stack

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        stack.up("triton")
        yield stack


@pytest.fixture
def stack(running, monkeypatch):
    monkeypatch.setenv("SEGWRIGHT_TRITON_URL", running.triton_url)
    triton._connection.cache_clear()
    return running


def agrees(model, seed=0):
    rng = np.random.default_rng(seed)
    image = rng.standard_normal((1, *rng.integers(1, 60, 3)), np.float32)[:, ::-1]
    return np.array_equal(load_runner(model)(image), onnx_runner(model.onnx)(image))


def regions(stack):
    return InferenceServerClient(stack.triton_url).get_system_shared_memory_status().regions


@pytest.mark.parametrize("shared", [True, False])
def test_requests_at_once_each_get_their_own_logits(stack, monkeypatch, tmp_path, shared):
    if not shared:  # As when Triton is on another machine: it cannot open our memory.
        monkeypatch.setattr(triton_memory, "SHARED", tmp_path)
    model = publish_threshold_model(Workspace(stack.home), labels=("a", "b"))
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda seed: agrees(model, seed), range(40)))
    assert 1 <= len(regions(stack)) <= 4 if shared else not regions(stack)
    assert not any((triton_memory.SHARED / name).exists() for name in regions(stack))


def test_an_ensemble_is_served_as_one_model(stack):
    workspace = Workspace(stack.home)
    members = [publish_threshold_model(workspace, "member", thresholds=[x]) for x in (0.5, 1.5)]
    graph = ensemble_graph([member.onnx for member in members])
    both = load_runner(publish_graph(workspace, "both", threshold_config(), graph))
    image = np.random.default_rng(0).standard_normal((1, 3, 20, 30), np.float32)
    assert np.allclose(both(image), np.mean([onnx_runner(x.onnx)(image) for x in members], axis=0))


def test_a_model_is_loaded_again_after_a_restart(stack):
    model = publish_threshold_model(Workspace(stack.home))
    assert agrees(model)
    stack.stop("triton")
    with pytest.raises(UnavailableError, match="SEGWRIGHT_TRITON_URL"):
        agrees(model)
    stack.up("triton")
    assert agrees(model)
    assert regions(stack)


def test_an_mdgru_with_an_fp16_twin_is_served_and_a_twin_that_differs_is_dropped(
    stack, tmp_path, monkeypatch
):
    import torch

    from segwright_trainer.networks.mdgru.network import MdGruNetwork
    from segwright_trainer.publishing import export

    torch.manual_seed(0)
    method = threshold_config(["wmh"], ["FLAIR"], architecture=architecture([2], [], kernel=3))
    network, files = MdGruNetwork(method.architecture, 1, 2), tmp_path / "files"
    export.export(network, method, files / ONNX)
    export.export_half(network, method, files / ONNX, "9.0")
    monkeypatch.setattr(export, "GPU_TOLERANCE", 0)
    export.export_half(network, method, files / ONNX, "8.0")
    model = ModelRegistry(Workspace(stack.home)).publish(card_for("twins", method), files)
    assert agrees(model)
    config = InferenceServerClient(stack.triton_url).get_model_config("twins.v1").config
    assert config.cc_model_filenames == {"9.0": "fp16-9.0.onnx"}


def test_a_broken_model_harms_no_other(stack):
    good, bad = (publish_threshold_model(Workspace(stack.home), name) for name in ("good", "bad"))
    bad.onnx.write_bytes(b"not a network")
    with pytest.raises(SegwrightError, match=r"cannot run bad\.v1"):
        agrees(bad)
    assert agrees(good)


def test_another_workspaces_model_of_the_same_name_is_never_used(stack, workspace):
    assert agrees(publish_threshold_model(Workspace(stack.home), "twin", thresholds=[1]))
    with pytest.raises(SegwrightError, match="not this workspace's"):
        agrees(publish_threshold_model(workspace, "twin", thresholds=[2]))


def test_triton_on_the_cpu_of_a_machine_with_a_gpu_is_not_silent(stack, monkeypatch, caplog):
    monkeypatch.setattr(triton, "_devices", {})
    monkeypatch.setattr(triton, "has_gpu", lambda: True)
    assert agrees(publish_threshold_model(Workspace(stack.home), "slow"))
    assert "Triton runs on the CPU" in triton.triton_device(stack.triton_url).fault in caplog.text


def loaded(stack):
    index = InferenceServerClient(stack.triton_url).get_model_repository_index().models
    return {model.name for model in index if model.state == "READY"}


def test_superseded_and_idle_models_are_unloaded_and_come_back_when_asked_for(stack, monkeypatch):
    old, new = (publish_threshold_model(Workspace(stack.home), "aging") for _ in range(2))
    assert agrees(old) and agrees(new)
    idle = triton_models.IdleModels()

    def tidied():
        triton.tidy(stack.triton_url, idle, {"aging.v2"})
        return {name for name in loaded(stack) if name.startswith("aging")}

    monkeypatch.setattr(triton_models, "SUPERSEDED_IDLE_S", 1e-3)
    assert all(agrees(old) and tidied() == {"aging.v1", "aging.v2"} for _ in range(3))
    eventually(lambda: tidied() == {"aging.v2"})
    monkeypatch.setattr(triton_models, "CURRENT_IDLE_S", 1e-3)
    eventually(lambda: not tidied())
    assert agrees(old)
    load_runner(new).check_loads()
    assert all("aging.v2" in tidied() for _ in range(3))  # It has taken no memory yet.


GREEDY = """
<ir_version: 10, opset_import: ["" : 18]>
greedy (float[1, z, y, x] image, float[2, z, y, x] plain) => (float[2, z, y, x] logits) {
    most = Constant <value_ints = [2000]> ()
    vast = Constant <value_ints = [1125899906842624]> ()
    one = Constant <value_ints = [1]> ()
    voxels = Size(image)
    is_large = Greater(voxels, most)
    length = Where(is_large, vast, one)
    zeros = ConstantOfShape(length)
    logits = Add(plain, zeros)
}
"""


def test_running_out_of_memory_makes_room_and_then_shrinks_the_window(stack, tmp_path):
    graph = threshold_graph([1])
    graph.graph.node[-1].output[0] = "plain"
    graph.graph.node.extend(parser.parse_model(GREEDY).graph.node)
    plain = publish_threshold_model(Workspace(stack.home), "plain")
    greedy = publish_graph(Workspace(stack.home), "greedy", threshold_config(), graph)
    (scan := tmp_path / "scan.nii.gz").write_bytes(nifti_bytes())
    expected, found = (segment_files([Input(scan)], model).mask.data for model in (plain, greedy))
    assert np.array_equal(found, expected) and loaded(stack) == {"greedy.v1"}


HOLDER = """
import sys
from tritonclient.grpc import InferenceServerClient
from segwright_inference.runtimes.triton_memory import Region
region = Region(InferenceServerClient(sys.argv[1]), 4096)
print(region.name, flush=True)
input()
"""


def test_a_killed_clients_region_is_released_but_never_from_another_machine(
    stack, tmp_path, monkeypatch
):
    def is_kept():
        triton.tidy(stack.triton_url, triton_models.IdleModels(), ())
        return name in regions(stack)

    command = [sys.executable, "-c", HOLDER, stack.triton_url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        name = holder.stdout.readline().decode().strip()
        with monkeypatch.context() as elsewhere:
            elsewhere.setattr(triton_memory, "SHARED", tmp_path)
            assert is_kept()
        assert is_kept()
        holder.kill()
    assert not is_kept() and not list(triton_memory.SHARED.glob(f"{name}*"))
