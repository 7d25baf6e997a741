"""Cut a batch out of its cases: moved, turned, scaled, mirrored and deformed in one interpolation.

The host only copies out what each sample can reach. The device then warps all samples at once.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from segwright_shared.training.recipe import Augmentation
from segwright_trainer.data.cases import PreparedCase, nearest

CUBIC_SHARPNESS = -0.75


class Placement(NamedTuple):
    """Where a sample lies in its case, in (z, y, x) voxels of the network's grid.

    `matrix` takes the sample's axes to the case's, and at most reverses z. `deformation` is
    (z, y, x, 3), and is added to each voxel's place.
    """

    case: PreparedCase
    centre: np.ndarray
    matrix: np.ndarray = np.eye(3)
    deformation: np.ndarray | None = None


class Crops(NamedTuple):
    """A batch on the host. `images` is (samples, channels, z, y, x), and `classes` has one channel.

    `warps` is (2, samples, ...), for the images and for the classes: torch's 2 x 3 affine maps,
    or with deformation its (z, y, x, 3) sampling grids.
    """

    images: np.ndarray
    classes: np.ndarray
    warps: np.ndarray
    shape: tuple[int, ...]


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
        scales = augmentation.scale
        if augmentation.severe_share and rng.random() < augmentation.severe_share:
            scales = augmentation.severe_scale, scales[0]
        scale = math.exp(rng.uniform(*np.log(scales)))
        matrix[1:, 1:] = matrix[1:, 1:] @ np.array([[cos, -sin], [sin, cos]]) / scale
    return matrix


def random_deformation(
    augmentation: Augmentation, shape: Sequence[int], rng: np.random.Generator
) -> np.ndarray | None:
    """A (z, y, x, 3) displacement: random vectors on a coarse grid, interpolated cubically."""
    if not any(augmentation.deformation):
        return None
    weights = []
    for size, spacing in zip(shape, augmentation.deformation_grid, strict=True):
        places = 1 + (rng.integers(spacing) + np.arange(size)) / spacing
        weights.append(_cubic(np.abs(places[:, None] - np.arange(int(places[-1]) + 3))))
    vectors = rng.normal(size=(*(w.shape[1] for w in weights), 3)) * augmentation.deformation
    return np.einsum("abcv,za,yb,xc->zyxv", vectors, *weights, optimize=True)


def _cubic(distance: np.ndarray) -> np.ndarray:
    """Keys' cubic convolution kernel."""
    a, d = CUBIC_SHARPNESS, np.minimum(distance, 2)
    return np.where(d < 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2)


class PatchExtractor:
    """Gives samples' images, with `context` slices on each side, and each voxel's class."""

    def __init__(self, context: int, device: torch.device) -> None:
        self.context, self.device = context, device

    def __call__(self, samples: Sequence[Placement], shape: Sequence[int]) -> tuple[Tensor, Tensor]:
        """As the network and the loss take them."""
        return self.with_neighbours(*self.warp(self.crop(samples, shape)))

    def crop(
        self, samples: Sequence[Placement], shape: Sequence[int], with_depth: bool = False
    ) -> Crops:
        """The host's part, which may run in another thread. The depth is a last channel."""
        size = np.add(shape, (2 * self.context, 0, 0))
        images, image_warps = _stacked([s.case.image for s in samples], samples, size)
        if with_depth:
            depths, _ = _stacked([s.case.depth for s in samples], samples, size)
            images = np.concatenate([images, depths], axis=1)
        classes, class_warps = _stacked([s.case.classes[None] for s in samples], samples, size)
        warps = np.stack([image_warps, class_warps], dtype=np.float32)
        return Crops(images, classes, warps, tuple(shape))

    def warp(self, crops: Crops) -> tuple[Tensor, Tensor]:
        """Images (samples, channels, z, y, x), and classes as one channel. z has its context."""
        images, classes, warps = (to_device(array, self.device) for array in crops[:3])
        plane = list(crops.shape[1:])
        images = _warped(images.float(), warps[0], plane, "bilinear")
        return images, _warped(classes.float(), warps[1], plane, "nearest")

    def with_neighbours(self, images: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """Make each slice's context into channels of that slice."""
        images = images.unfold(2, 2 * self.context + 1, 1).movedim(-1, 2).flatten(1, 2)
        return images, classes[:, 0, self.context : self.context + images.shape[2]].long()


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """From pinned memory, a copy does not wait for the GPU to end the step before."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def _warped(crops: Tensor, warps: Tensor, plane: list[int], mode: str) -> Tensor:
    if warps.ndim > 3:
        return functional.grid_sample(crops, warps, mode, align_corners=False)
    # A sample's slices all move alike, so they go as the channels of one 2D image. On a CPU, that
    # is ten times as fast as sampling in 3D.
    grid = functional.affine_grid(warps, [len(crops), 1, *plane], align_corners=False)
    slices = functional.grid_sample(crops.flatten(1, 2), grid, mode, align_corners=False)
    return slices.unflatten(1, crops.shape[1:3])


def _stacked(
    arrays: Sequence[np.ndarray], samples: Sequence[Placement], size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What each sample reaches of its (channels, z, y, x) array, and the warps that read it.

    Slices are copied in the sample's order, as far apart as its case's context. Whatever lies
    outside an array is zero.
    """
    half = (size - 1) / 2
    # Rounded, so that an unwarped sample is not blurred.
    centres = np.round(np.array([s.centre for s in samples]) - half) + half
    matrices = np.array([s.matrix for s in samples])
    fields = np.array([s.deformation for s in samples if s.deformation is not None])
    margin = np.ceil(np.abs(fields.reshape(-1, 3)).max(axis=0, initial=0)).astype(int)
    shapes = np.array([array.shape[1:] for array in arrays])
    zooms = shapes / [s.case.shape for s in samples]
    middles, reach = (centres + 0.5) * zooms, (np.abs(matrices) @ half + margin) * zooms + 1
    lows = np.clip(np.floor(middles - reach), 0, shapes - 1).astype(int)
    highs = np.clip(np.ceil(middles + reach), lows + 1, shapes).astype(int)
    extent = np.array([size[0] + 2 * margin[0], *(highs - lows).max(axis=0)[1:]])

    stack = np.zeros((len(arrays), len(arrays[0]), *extent), arrays[0].dtype)
    offsets = np.arange(extent[0]) - (extent[0] - 1) / 2
    steps = matrices[:, :1, 0] * [[s.case.context_step] for s in samples]
    slices = nearest(centres[:, :1] + steps * offsets, zooms[:, :1])
    for target, array, z, low, high in zip(stack, arrays, slices, lows, highs, strict=True):
        inside = (z >= 0) & (z < array.shape[1])
        part = array[:, z[inside], low[1] : high[1], low[2] : high[2]]
        target[:, inside, : part.shape[2], : part.shape[3]] = part

    # Torch's coordinates are (x, y, z), and run from -1 to 1 across a sample and across a crop.
    scales, shifts = 2 * zooms / extent, 2 * (middles - lows) / extent - 1
    scales[:, 0], shifts[:, 0], matrices[:, 0, 0] = 2 / extent[0], 0, 1
    linear = scales[:, :, None] * matrices
    if not fields.size:
        return stack, np.dstack([(linear * size / 2)[:, :0:-1, :0:-1], shifts[:, :0:-1]])
    voxels = np.indices(size.tolist()).reshape(3, -1).T - half
    grids = voxels @ linear.transpose(0, 2, 1) + shifts[:, None]
    return stack, (grids.reshape(fields.shape) + fields * scales[:, None, None, None])[..., ::-1]
