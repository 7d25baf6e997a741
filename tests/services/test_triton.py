"""Networks in a real Triton, started as the compose file starts it."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.grpc import InferenceServerClient

from segwright_inference.runtimes import triton, triton_memory
from segwright_inference.runtimes.loading import load_runner
from segwright_inference.runtimes.onnx_runtime import onnx_runner
from segwright_shared.errors import SegwrightError, UnavailableError
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import ONNX, Workspace
from tests.support.models import card_for, publish_threshold_model, threshold_config
from tests.support.plain_mdgru import architecture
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
    assert not list(triton_memory.SHARED.glob(f"segwright.*.{os.getpid()}.*"))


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
