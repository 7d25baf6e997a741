"""Random amounts and smooth random fields, for a batch on its own device."""

import math

import torch
from torch import Tensor


class Chance:
    """An amount is (samples, 1, 1, 1, 1). A field has the shape of `like`: one channel."""

    def __init__(self, seed: int, like: Tensor) -> None:
        self.shape, self.device = like.shape, like.device
        self.generator = torch.Generator(self.device).manual_seed(seed)

    def uniform(self, low: float, high: float) -> Tensor:
        amounts = torch.empty(self.shape[0], 1, 1, 1, 1, device=self.device)
        return amounts.uniform_(low, high, generator=self.generator)

    def factor(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp_()

    def sometimes(self, share: float) -> Tensor:
        """1 for that share of the samples, and 0 for the others."""
        return self.uniform(0, 1).lt_(share)

    def noise(self, shape: torch.Size | None = None) -> Tensor:
        return torch.randn(shape or self.shape, generator=self.generator, device=self.device)

    def field(self, sigma: Tensor, alike: Tensor | float = 0.5) -> Tensor:
        """Of deviation 1, and smooth over `sigma` pixels. Slices share `alike` of its variance."""
        samples, _, slices, *plane = self.shape
        rows, columns = (_gaussians(size, sigma, thinning=2, norm=2) for size in plane)
        noise = self.noise(torch.Size([samples, 1, slices + 1, rows.shape[-1], columns.shape[-1]]))
        mixed = noise[:, :, :1] * alike**0.5 + noise[:, :, 1:] * (1 - alike) ** 0.5
        return rows @ mixed @ columns.mT


def blurred(x: Tensor, sigma_y: Tensor, sigma_x: Tensor) -> Tensor:
    """In plane, by each sample's own widths. As products of matrices, any width costs the same."""
    return _gaussians(x.shape[3], sigma_y) @ x @ _gaussians(x.shape[4], sigma_x).mT


def _gaussians(size: int, sigma: Tensor, thinning: int = 1, norm: int = 1) -> Tensor:
    """A Gaussian about each place on its row, which is read at every `thinning`th place."""
    places = torch.arange(size, dtype=sigma.dtype, device=sigma.device)
    distances = (places[:, None] - places[::thinning]).square_()
    weights = (distances * (-0.5 / sigma.square())).clamp_(min=-30).exp_()
    return weights.div_(torch.linalg.vector_norm(weights, norm, dim=-1, keepdim=True))
