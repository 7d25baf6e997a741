"""Cut a sample out of a case: moved, turned, scaled, mirrored and deformed in one interpolation."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from segwright_shared.training.recipe import Augmentation
from segwright_trainer.data.cases import PreparedCase


def random_matrix(augmentation: Augmentation, step: int, rng: np.random.Generator) -> np.ndarray:
    """The 3 x 3 map from a sample's axes to the case's."""
    matrix = np.diag(np.where(augmentation.mirror & (rng.random(3) < 0.5), -1.0, 1.0))
    if step >= augmentation.warp_from_step and rng.random() < augmentation.share:
        limit = augmentation.rotation_degrees
        if stride := augmentation.rotation_step_degrees:
            degrees = float(rng.choice(np.arange(-limit, limit + 1, stride)))
        else:
            degrees = rng.uniform(-limit, limit)
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        scale = math.exp(rng.uniform(*np.log(augmentation.scale)))
        matrix[1:, 1:] = matrix[1:, 1:] @ np.array([[cos, -sin], [sin, cos]]) / scale
    return matrix


def random_deformation(
    augmentation: Augmentation, shape: Sequence[int], rng: np.random.Generator, device: torch.device
) -> Tensor | None:
    """A (z, y, x, 3) displacement: random vectors on a coarse grid, interpolated cubically."""
    if not any(augmentation.deformation):
        return None
    weights = []
    for size, spacing in zip(shape, augmentation.deformation_grid, strict=True):
        knots, start = math.ceil(size / spacing) + 2, rng.integers(spacing)
        basis = torch.eye(knots, device=device)[None, None]
        cubic = functional.interpolate(basis, (knots * spacing, knots), mode="bicubic")
        weights.append(cubic[0, 0, spacing // 2 + start :][:size])
    vectors = rng.normal(size=(*(w.shape[1] for w in weights), 3)) * augmentation.deformation
    field = torch.tensor(vectors, dtype=torch.float32, device=device)
    return torch.einsum("abcv,za,yb,xc->zyxv", field, *weights)


class PatchExtractor:
    """Gives a sample's image, with its context as channels, and its share of each class."""

    def __init__(self, context: int, classes: int, device: torch.device) -> None:
        self.context, self.classes, self.device = context, classes, device

    def __call__(
        self,
        case: PreparedCase,
        centre: np.ndarray,
        shape: Sequence[int],
        matrix: np.ndarray,
        deformation: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        size = np.add(shape, (2 * self.context, 0, 0))
        half = (size - 1) / 2
        centre = np.round(centre - half) + half  # So that an unwarped sample is not blurred.
        offsets = [torch.arange(n, device=self.device) - (n - 1) / 2 for n in size]
        columns = self._tensor(matrix.T)
        points = self._tensor(centre) + offsets[0][:, None, None, None] * columns[0]
        points = points + offsets[1][:, None, None] * columns[1] + offsets[2][:, None] * columns[2]
        reach = np.abs(matrix) @ half + 1
        if deformation is not None:
            points, reach = points + deformation, reach + deformation.abs().max().item()

        crop, origin = self._crop(case.image, centre, reach)
        image = self._sample(crop.float(), points - self._tensor(origin))
        image = image.unfold(1, 2 * self.context + 1, 1).movedim(-1, 1).flatten(0, 1)

        zoom = case.classes.shape / case.shape
        crop, origin = self._crop(case.classes[None], (centre + 0.5) * zoom - 0.5, reach * zoom + 1)
        one_hot = crop == torch.arange(1, self.classes, device=self.device)[:, None, None, None]
        points = points[self.context : self.context + shape[0]] * self._tensor(zoom)
        shares = self._sample(one_hot.float(), points + self._tensor(zoom / 2 - 0.5 - origin))
        return image, torch.cat([1 - shares.sum(0, keepdim=True), shares])

    def _crop(
        self, array: np.ndarray, centre: np.ndarray, reach: np.ndarray
    ) -> tuple[Tensor, np.ndarray]:
        """Only what the sample can reach goes to the device."""
        low = np.clip(np.floor(centre - reach), 0, np.array(array.shape[1:]) - 1).astype(int)
        high = np.maximum(np.ceil(centre + reach).astype(int) + 1, low + 1)
        return torch.from_numpy(array[:, *map(slice, low, high)]).to(self.device), low

    def _sample(self, source: Tensor, points: Tensor) -> Tensor:
        grid = ((2 * points + 1) / self._tensor(source.shape[1:]) - 1).flip(-1)
        return functional.grid_sample(source[None], grid[None], align_corners=False)[0]

    def _tensor(self, values: np.ndarray | Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)
