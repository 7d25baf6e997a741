"""The recipes' optimizers. Their rate is a tensor, so that a captured step can follow it."""

import itertools
import math
import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from segwright_shared.training.recipe import Recipe

MOMENTUM = 0.9
WEIGHT_DECAY = 0.05
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
GROUP_ROWS = (32, 64)
"""Matrices with up to so many rows are orthogonalised together, and so are all the larger ones."""


class Muon(Optimizer):
    """Momentum, orthogonalised. Torch's own takes only matrices, and those one at a time."""

    def __init__(self, filters: Sequence[Tensor], lr: Tensor) -> None:
        super().__init__(filters, {"lr": lr})
        for weight in filters:
            self.state[weight]["momentum"] = torch.zeros_like(weight)

        def size(weight: Tensor) -> int:
            return sum(_matrices(weight)[1] > rows for rows in GROUP_ROWS)

        groups = itertools.groupby(sorted(filters, key=size), size)
        self.groups = [MatrixGroup(list(weights)) for _, weights in groups]

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        rate = self.param_groups[0]["lr"]
        weights = [weight for group in self.groups for weight in group.weights]
        places = [place for group in self.groups for place in group.places]
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, MOMENTUM)
        torch._foreach_copy_(places, gradients)
        for group in self.groups:
            group.orthogonalise(rate)
        torch._foreach_mul_(weights, 1 - rate * WEIGHT_DECAY)
        torch._foreach_sub_(weights, places)


class MatrixGroup:
    """Weights' updates as one stack of matrices. Padding them with zeros changes no result.

    `places` are views of the stack, each with its weight's shape.
    """

    def __init__(self, weights: list[Tensor]) -> None:
        self.weights = weights
        counts, rows, columns = zip(*map(_matrices, weights), strict=True)
        self.stack = weights[0].new_zeros(sum(counts), max(rows), max(columns))
        self.scales = self.stack.new_empty(sum(counts), 1, 1)
        self.identity = torch.eye(max(rows), device=self.stack.device)
        self.places = []
        parts = zip(self.stack.split(counts), self.scales.split(counts), strict=True)
        for weight, (part, scale), r, c in zip(weights, parts, rows, columns, strict=True):
            scale.fill_(0.2 * max(r, c) ** 0.5)  # Makes an update about as large as Adam's.
            if weight.ndim < 6:  # The order of columns is free, so keep that of the memory.
                self.places.append(
                    part.as_strided(weight.shape, (max(columns), *weight.stride()[1:]))
                )
            else:
                self.places.append(part[:, :r, :c].view(weight.shape))

    def orthogonalise(self, rate: Tensor) -> None:
        """Bring every singular value near to one, and scale by the rate.

        A Newton-Schulz step is X <- Q X, with Q = a + b G + c G G and G = X X'. Then G <- Q G Q,
        so five steps need only the small square matrices, and the wide X is multiplied once.
        """
        a, b, c = NEWTON_SCHULZ
        gram = self.stack @ self.stack.mT
        squared_norm = gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-24
        gram /= squared_norm
        product = self.identity * (self.scales * rate * squared_norm.rsqrt())
        for left in reversed(range(5)):
            q = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(self.identity, alpha=a)
            product = q @ product
            if left:
                gram = q @ gram @ q
        self.stack.copy_(product @ self.stack)


def _matrices(weight: Tensor) -> tuple[int, int, int]:
    """Their count, rows and columns. Leading axes beyond a filter bank's own hold several banks."""
    rows = 0 if weight.ndim < 6 else weight.ndim - 4
    return math.prod(weight.shape[:rows]), weight.shape[rows], math.prod(weight.shape[rows + 1 :])


def optimizers_for(network: nn.Module, recipe: Recipe, rate: Tensor) -> list[Optimizer]:
    weights, on_gpu = dict(network.named_parameters()), rate.is_cuda
    if recipe.optimizer == "adadelta":
        return [torch.optim.Adadelta(weights.values(), rate, rho=0.9, capturable=on_gpu)]
    if recipe.optimizer == "adam":
        return [torch.optim.Adam(weights.values(), rate, fused=True, capturable=on_gpu)]
    names = [n for n, w in weights.items() if w.ndim >= 4 and not re.search("^head|bias$", n)]
    filters, others = [weights.pop(name) for name in names], weights.values()
    adam = torch.optim.Adam(others, rate, betas=(0.9, 0.99), fused=True, capturable=on_gpu)
    return [Muon(filters, rate), adam]
