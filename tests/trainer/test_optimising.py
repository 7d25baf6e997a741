"""The loss and Muon, each beside its plain formula."""

import pytest
import torch
from torch.nn import functional

from segwright_trainer.networks.network import VoxelFeatures
from segwright_trainer.training import losses
from segwright_trainer.training.optimizers import MOMENTUM, WEIGHT_DECAY, Muon


@pytest.mark.parametrize("with_dice", [False, True])
@pytest.mark.parametrize(("count", "highest"), [(2, 0), (4, 3), (121, 90)])
def test_the_loss_in_parts_equals_the_whole(monkeypatch, with_dice, count, highest):
    monkeypatch.setitem(losses.LOGITS_AT_ONCE, "cpu", 70 * count)
    torch.manual_seed(0)
    shapes = (240, 8), (count, 8), (count,)
    output = VoxelFeatures(*(torch.randn(shape, requires_grad=True) for shape in shapes))
    classes = torch.randint(highest + 1, (2, 3, 5, 8))
    expected = functional.cross_entropy(output.logits(), classes.flatten())
    if with_dice and highest:
        p, truth = output.logits().softmax(1), functional.one_hot(classes.flatten(), count)
        dice = (2 * (p * truth).sum(0) + 1) / (p.sum(0) + truth.sum(0) + 1)
        expected = expected + 1 - dice[classes[classes > 0].unique()].mean()
    loss = losses.segmentation_loss(output, classes, with_dice)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, output) for each in (loss, expected)))


def newton_schulz(x):
    x = x.double() / x.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x.float()


@pytest.mark.parametrize("gradient", ["random", "of rank one", "zero"])
def test_muon_in_groups_moves_each_weight_as_it_would_alone(gradient):
    torch.manual_seed(0)
    shapes = [(16, 1, 3, 3), (96, 20, 3, 3), (8, 24, 3, 3, 3), (40, 8, 1, 5), (3, 2, 3, 8, 4, 3, 3)]
    weights, expected = [torch.randn(shape) for shape in shapes], []
    weights[1] = weights[1].to(memory_format=torch.channels_last)
    for weight in weights:
        weight.grad = torch.randn_like(weight) * 1e-4 * (gradient != "zero")
        if gradient == "of rank one":
            weight.grad[:] = weight.grad[:1].clone()
        matrices = weight.grad.flatten(1 if weight.ndim < 6 else -3) * (1 - MOMENTUM**2)
        update = newton_schulz(matrices).view(weight.shape) * 0.2 * max(matrices.shape[-2:]) ** 0.5
        expected.append(weight * (1 - 0.1 * WEIGHT_DECAY) - 0.1 * update)
    Muon(weights, torch.tensor(0.1)).step()
    torch.testing.assert_close(weights, expected, atol=1e-3, rtol=0)
