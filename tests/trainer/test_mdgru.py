import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from segwright_searcher.planning.mdgru import MD_GRU
from segwright_shared.models.mdgru import GruLayer, MdGru
from segwright_trainer.networks.mdgru.network import MdGruNetwork
from segwright_trainer.networks.mdgru.onnx_graph import mdgru_graph
from tests.support.plain_mdgru import architecture, plain_forward

SMALL = MdGru(layers=[GruLayer(channels=3, kernel=3, linear=5), GruLayer(channels=9, kernel=5)])
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def authors(data):
    """A network with the authors' weights, its input, and their implementation's output."""
    stored = {key: torch.from_numpy(a) for key, a in np.load(data / "expected/mdgru.npz").items()}
    network = MdGruNetwork(architecture([4, 5, 6], [5, 7], kernel=7), 4, 3)
    weights = {}
    for index, linear in enumerate(["linears.0", "linears.1", "head"]):
        weights[f"{linear}.weight"] = stored[f"layer{index}.fc.w"]
        weights[f"{linear}.bias"] = stored[f"layer{index}.fc.b"]
        for ours, theirs in {"input_weight": "wx", "state_weight": "wh", "bias": "b"}.items():
            grus = [
                stored[f"layer{index}.axis{axis}.{direction}.{theirs}"].unflatten(0, (3, -1))
                for axis in range(3)
                for direction in ("forward", "backward")
            ]
            reset_first = torch.stack(grus)[:, [1, 0, 2]]
            weights[f"layers.{index}.{ours}"] = reset_first.unflatten(0, (3, 2))
    network.load_state_dict(weights)
    return network, stored["input"].float(), stored["logits"].float()


def through_onnx(network, image, half=False):
    graph = mdgru_graph(network, half)
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return torch.from_numpy(session.run(["logits"], {"image": image.numpy()})[0])


def test_the_authors_output_is_reproduced(authors):
    network, image, logits = authors
    torch.testing.assert_close(network(image[None])[0], logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(plain_forward(network, image[None])[0], logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(through_onnx(network, image), logits, atol=1e-4, rtol=0)


def test_the_papers_network_has_its_size():
    assert sum(p.numel() for p in MdGruNetwork(MD_GRU, 4, 3).parameters()) == 8_047_961
    assert 2 * MD_GRU.macs_per_voxel(4, 3) == pytest.approx(16.1e6, rel=0.01)


@pytest.mark.parametrize("shape", [(2, 2, 3, 6, 5), (1, 2, 1, 4, 2)])
def test_gradients_equal_the_plain_versions(device, shape):
    network = MdGruNetwork(SMALL, 2, 3).to(device, torch.float64)
    image = torch.randn(shape, device=device, dtype=torch.float64, requires_grad=True)
    ours, plain = network(image), plain_forward(network, image)
    torch.testing.assert_close(ours, plain)
    leaves, upstream = [image, *network.parameters()], torch.randn_like(ours)
    torch.testing.assert_close(*(torch.autograd.grad(y, leaves, upstream) for y in (ours, plain)))
    with torch.no_grad():
        torch.testing.assert_close(network(image), plain)


@pytest.mark.parametrize("size", [(3, 11, 7), (9, 2, 16), (1, 1, 1)])
def test_onnx_equals_torch(size):
    network, image = MdGruNetwork(SMALL, 2, 3), torch.randn(2, *size)
    logits = network(image[None])[0]
    torch.testing.assert_close(through_onnx(network, image), logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(through_onnx(network, image, half=True), logits, atol=0.02, rtol=0)


def test_it_trains_in_bf16(device):
    network, image = MdGruNetwork(SMALL, 2, 3).to(device), torch.randn(2, 2, 3, 4, 5).to(device)
    with torch.autocast(device, torch.bfloat16):
        logits = network(image)
    logits.sum().backward()
    torch.testing.assert_close(logits.float(), network(image), atol=0.05, rtol=0)
    assert all(p.grad.isfinite().all() and p.grad.any() for p in network.parameters())


@needs_gpu
def test_a_cuda_graph_can_hold_a_pass():
    network, image = MdGruNetwork(SMALL, 2, 3).cuda(), torch.randn(2, 2, 3, 4, 5).cuda()
    expected = network(image).detach()
    graphed = torch.cuda.make_graphed_callables(network, (torch.zeros_like(image),))
    torch.testing.assert_close(graphed(image), expected, atol=1e-3, rtol=0)


def test_weight_noise_is_normal_around_one_and_only_in_training():
    network, image = MdGruNetwork(SMALL, 2, 3, weight_noise=True), torch.randn(1, 2, 3, 4, 5)
    deviation, mean = torch.std_mean(network.layers[0]._noisy(torch.full((100_000,), 2.0)) / 2)
    assert (mean.item(), deviation.item()) == pytest.approx((1, 1), abs=0.02)
    assert not torch.equal(network(image), network(image))
    torch.testing.assert_close(network.eval()(image), plain_forward(network, image))


def test_a_grown_network_computes_what_its_parent_does_and_can_shrink_back():
    parent, image = MdGruNetwork(SMALL, 2, 3), torch.randn(1, 2, 3, 4, 5)
    grown = MdGruNetwork(architecture([6, 10], [8], kernel=7), 2, 3)
    grown.inherit(parent, image)
    torch.testing.assert_close(grown(image), parent(image))
    grown(image).sum().backward()
    assert grown.head.weight.grad[:, 9].all()
    shrunk = MdGruNetwork(SMALL, 2, 3)
    shrunk.inherit(grown, image)
    torch.testing.assert_close(shrunk.state_dict(), parent.state_dict())
