"""Make a batch look as if it came from other scanners."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def vary_intensities(images: Tensor, modalities: int, rng: np.random.Generator) -> Tensor:
    """Vary (samples, channels, z, y, x), where each modality has consecutive channels."""
    samples, _, _, height, width = images.shape
    x = images.reshape(samples, modalities, -1, height, width)

    def tensor(values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=x.device)

    def sometimes(chance: float, low: float, high: float) -> Tensor:
        size = (samples, modalities, 1, 1, 1)
        return tensor(rng.uniform(low, high, size) * (rng.random(size) < chance))

    blurred = functional.avg_pool2d(x.flatten(0, 1), 3, 1, 1).view_as(x)
    x = torch.lerp(x, blurred, sometimes(0.3, -1, 1))  # Below zero, this sharpens.

    mean, deviation = x.mean((2, 3, 4), keepdim=True), x.std((2, 3, 4), keepdim=True)
    darkest = x.amin((2, 3, 4), keepdim=True)
    curved = (x - darkest + 1e-3) ** sometimes(0.4, -0.4, 0.4).exp()
    curved = curved - curved.mean((2, 3, 4), keepdim=True)
    x = curved * deviation / (curved.std((2, 3, 4), keepdim=True) + 1e-6) + mean

    coarse = tensor(rng.normal(size=(samples, modalities, 3, 3)))
    field = functional.interpolate(coarse, (height, width), mode="bilinear", align_corners=True)
    x = (x - darkest) * (field[:, :, None] * sometimes(0.3, 0, 0.25)).exp() + darkest

    x = x * sometimes(0.5, -0.35, 0.35).exp() + sometimes(0.5, -0.3, 0.3)
    generator = torch.Generator(x.device).manual_seed(int(rng.integers(2**31)))
    noise = torch.randn(x.shape, generator=generator, device=x.device)
    return (x + noise * sometimes(0.2, 0, 0.2)).view_as(images)
