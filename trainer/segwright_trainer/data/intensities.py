"""Make a batch look as if it came from other scanners."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from segwright_trainer.data.warping import to_device

FIELD_KNOTS = 3
WITHIN_SAMPLE = (2, 3, 4)


class IntensityChanges(NamedTuple):
    """`amounts` is (samples, channels, n): five changes' sizes, then a bias field's knots."""

    amounts: np.ndarray
    noise_seed: int


def random_changes(
    samples: int, channels: int, rng: np.random.Generator, severe_share: float = 0
) -> IntensityChanges:
    def sometimes(chance: float, low: float, high: float) -> np.ndarray:
        size = (samples, channels, 1)
        return rng.uniform(low, high, size) * (rng.random(size) < chance)

    blur = sometimes(0.3, -1, 1)  # Below zero, this sharpens.
    gamma, contrast = np.exp(sometimes(0.4, -0.4, 0.4)), np.exp(sometimes(0.5, -0.35, 0.35))
    brightness, noise = sometimes(0.5, -0.3, 0.3), sometimes(0.2, 0, 0.2)
    field = rng.normal(size=(samples, channels, FIELD_KNOTS**2)) * sometimes(0.3, 0, 0.25)
    if severe_share:
        noise = np.maximum(noise, sometimes(severe_share, 0.2, 0.6))
        field += rng.normal(size=field.shape) * sometimes(severe_share, 0.25, 0.5)
        contrast *= np.exp(sometimes(severe_share, -0.7, 0.5))
    amounts = np.concatenate([blur, gamma, contrast, brightness, noise, field], 2, dtype=np.float32)
    return IntensityChanges(amounts, int(rng.integers(2**31)))


def vary_intensities(images: Tensor, changes: IntensityChanges) -> Tensor:
    """Vary (samples, channels, z, y, x)."""
    amounts = to_device(changes.amounts, images.device)
    blur, gamma, contrast, brightness, noise = amounts[..., :5, None, None, None].unbind(2)
    x = torch.lerp(images, _blurred(images), blur)

    darkest = x.amin(WITHIN_SAMPLE, keepdim=True)
    mean, spread = _centre(x.clone())
    curved = x.sub_(darkest - 1e-3).log_().mul_(gamma).exp_()
    x = curved.mul_(spread / (_centre(curved)[1] + 1e-6)).add_(mean - darkest)

    knots = amounts[..., 5:].unflatten(2, (FIELD_KNOTS, FIELD_KNOTS))
    field = functional.interpolate(knots, x.shape[3:], mode="bilinear", align_corners=True)
    x.mul_(field[:, :, None].exp_() * contrast).add_(brightness.addcmul(darkest, contrast))

    # Drawing noise is slow on a CPU, so the samples share one draw.
    generator = torch.Generator(x.device).manual_seed(changes.noise_seed)
    return x.addcmul_(torch.randn(x.shape[1:], generator=generator, device=x.device), noise)


def _blurred(x: Tensor) -> Tensor:
    """The mean of 3 x 3 pixels. Sums of shifted views take a fifth of the time of pooling."""
    padded = functional.pad(x, (1, 1, 1, 1))
    rows = (padded[..., :-2] + padded[..., 1:-1]).add_(padded[..., 2:])
    return (rows[..., :-2, :] + rows[..., 1:-1, :]).add_(rows[..., 2:, :]).div_(9)


def _centre(x: Tensor) -> tuple[Tensor, Tensor]:
    """Subtract each sample's mean in place. Gives that mean, and the norm of what is left."""
    mean = x.mean(WITHIN_SAMPLE, keepdim=True)
    return mean, torch.linalg.vector_norm(x.sub_(mean), dim=WITHIN_SAMPLE, keepdim=True)
