import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from segwright_inference.runtimes.onnx_runtime import onnx_runner
from segwright_searcher.planning.dense import HAND_DESIGNED, DensePlanner, starting_network
from segwright_trainer.networks.dense.network import DenseNetwork, convolve_upsampled
from segwright_trainer.networks.weights import build_network, inherit
from segwright_trainer.publishing.export import export
from tests.support.models import threshold_config

ARCHITECTURES = [starting_network(2, 5), starting_network(3, 3), HAND_DESIGNED]
SAMPLES = torch.randn(2, 1, 8, 64, 64, generator=torch.Generator().manual_seed(0))


def settled(architecture):
    """A network whose batch norms have statistics of their own."""
    torch.manual_seed(0)
    network = DenseNetwork(architecture, 1, 2)
    network(torch.randn(2, 1, 4, 32, 32))
    return network.eval()


def test_the_hand_designed_network_has_the_papers_size():
    parameters = sum(weight.numel() for weight in DenseNetwork(HAND_DESIGNED, 1, 4).parameters())
    assert parameters == pytest.approx(3.7e6, rel=0.02)
    assert HAND_DESIGNED.macs_per_voxel(1, 4) * 192**2 == pytest.approx(20.4e9, rel=0.02)


@pytest.mark.parametrize("kernel", [(3, 3), (1, 5), (3, 3, 3), (1, 3, 5)])
def test_the_joined_upsampling_equals_upsampling_and_then_convolving(kernel):
    x, weight = torch.randn(2, 3, *(5, 4, 6)[: len(kernel)]), torch.randn(4, 3, *kernel)
    convolve = functional.conv2d if len(kernel) == 2 else functional.conv3d
    expected = convolve(functional.interpolate(x, scale_factor=2.0), weight, padding="same")
    assert torch.allclose(convolve_upsampled(x, weight), expected, atol=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_features_for_training_give_the_networks_logits(architecture):
    network, image = settled(architecture), torch.randn(2, 1, 4, 16, 32)
    expected = network(image).movedim(1, -1).flatten(0, -2)
    assert torch.allclose(network.voxel_features(image).logits(), expected, atol=1e-5)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_spec_counts_what_the_exported_network_computes(architecture, monkeypatch):
    monkeypatch.setattr(torch.jit, "is_tracing", lambda: True)
    image = torch.zeros(1, 3, 4, 32, 32)
    with FlopCounterMode(display=False) as counter:
        assert DenseNetwork(architecture, 3, 4)(image).shape == (1, 4, 4, 32, 32)
    assert counter.get_total_flops() == 2 * architecture.macs_per_voxel(3, 4) * 4 * 32 * 32


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_export_equals_torch_at_another_size(architecture, tmp_path):
    method = threshold_config(architecture=architecture)
    network = build_network(method).eval()
    export(network, method, tmp_path / "model.onnx")
    image = torch.randn(1, 8, 16, 48)
    with torch.no_grad():
        expected = network(image[None])[0]
    assert np.allclose(onnx_runner(tmp_path / "model.onnx")(image.numpy()), expected, atol=1e-4)


@pytest.mark.parametrize("start", ARCHITECTURES[:2])
def test_a_wider_child_computes_what_its_parent_does(start):
    space, policy = DensePlanner().space(start)
    parent, child = settled(start), settled(space.architecture(policy + 1))
    inherit(child, parent, SAMPLES)
    image = torch.randn(1, 1, 4, 32, 32)
    assert torch.allclose(child(image), parent(image), atol=1e-5)


def test_a_narrower_child_drops_the_filters_that_nothing_reads():
    start = starting_network(2, 5)
    space, policy = DensePlanner().space(start)
    original, wide, narrow = (settled(space.architecture(policy + n)) for n in (0, 1, 0))
    with torch.no_grad():
        original.head.weight.mul_(2)
    inherit(wide, original, SAMPLES)
    inherit(narrow, wide, SAMPLES)
    assert torch.allclose(narrow(SAMPLES), original(SAMPLES), atol=1e-3)


def test_a_layer_can_be_removed_and_put_back():
    start = starting_network(2, 3)
    space, policy = DensePlanner().space(start)
    policy[1] = 0
    shallow, restored = settled(space.architecture(policy)), settled(start)
    assert len(shallow.layers) == len(restored.layers) - 1
    inherit(restored, shallow, SAMPLES)
    image = torch.randn(1, 1, 2, 32, 32)
    assert torch.allclose(restored(image), shallow(image), atol=1e-5)


def test_a_dropped_filter_is_rebuilt_from_those_that_stay():
    start = starting_network(2, 2)
    space, policy = DensePlanner().space(start)
    policy[-1] -= 1
    parent, child = settled(start), settled(space.architecture(policy))
    last = list(parent.layers.values())[-1]
    for value in last.state_dict().values():
        if value.ndim:
            value[8:] = value[:8]
    inherit(child, parent, SAMPLES)
    assert torch.allclose(child(SAMPLES), parent(SAMPLES), atol=1e-3)
