"""The recipes' optimizers."""

import re
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from segwright_shared.training.recipe import Recipe

MOMENTUM = 0.9
WEIGHT_DECAY = 0.05


class Muon(Optimizer):
    """Momentum, orthogonalised. Torch's own takes only matrices, and is slow on most CPUs."""

    def __init__(self, filters: Iterable[Tensor], lr: float) -> None:
        super().__init__(filters, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        rate = self.param_groups[0]["lr"]
        for weight in self.param_groups[0]["params"]:
            if "momentum" not in (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
            momentum = state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            direction = weight.grad.lerp(momentum, MOMENTUM)
            # Leading axes beyond a filter bank's own hold several banks.
            matrices = direction.flatten(1) if weight.ndim < 6 else direction.flatten(-3)
            update = _orthogonalised(matrices).view(weight.shape)
            adam_like = 0.2 * max(matrices.shape[-2:]) ** 0.5
            weight.mul_(1 - rate * WEIGHT_DECAY).sub_(update, alpha=rate * adam_like)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near to one."""
    if matrix.shape[-2] > matrix.shape[-1]:
        return _orthogonalised(matrix.mT).mT.contiguous()
    x = matrix / (matrix.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


def optimizers_for(network: nn.Module, recipe: Recipe) -> list[Optimizer]:
    rate = recipe.learning_rate
    if recipe.optimizer == "adadelta":
        return [torch.optim.Adadelta(network.parameters(), rate, rho=0.9)]
    if recipe.optimizer == "adam":
        return [torch.optim.Adam(network.parameters(), rate, fused=True)]
    weights = dict(network.named_parameters())
    names = [n for n, w in weights.items() if w.ndim >= 4 and not re.search("^head|bias$", n)]
    filters, others = [weights.pop(name) for name in names], weights.values()
    return [Muon(filters, rate), torch.optim.Adam(others, rate, betas=(0.9, 0.99), fused=True)]
