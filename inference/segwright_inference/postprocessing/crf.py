"""Mean-field inference in a fully connected CRF with Potts terms (Krähenbühl and Koltun, 2011)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from segwright_shared.errors import InputError
from segwright_shared.geometry.bounds import Box, bounding_box
from segwright_shared.models.inference_config import Crf

REACH_SIGMAS = 3
# With symmetric normalisation, a message can exceed 1 by this much near the volume's edges.
LARGEST_MESSAGE = 1.15
# Far below any probability that a message can lift, and far above the slow denormal numbers.
FLOOR = 1e-20


def refine(
    probabilities: np.ndarray, spacing_mm: ArrayLike, settings: Crf, image: np.ndarray
) -> np.ndarray:
    """Refined probabilities (classes, z, y, x); class 0 is the background.

    `image` is the normalised (..., z, y, x); only the appearance term reads it. The iterations
    run on the box in which a label could change. Outside it every neighbour is background.
    """
    spacing_mm = np.asarray(spacing_mm, float)
    weight = settings.weight + settings.appearance_weight
    foreground = probabilities[1:].max(axis=0)
    contested = foreground >= probabilities[0] * math.exp(-LARGEST_MESSAGE * weight)
    box = bounding_box(contested, np.floor(reach_mm(settings) / spacing_mm))

    refined = probabilities * np.float32(math.exp(-weight))
    refined[0] = np.maximum(probabilities[0], FLOOR)
    refined /= refined.sum(axis=0)
    if box is None:
        return refined
    unary = np.maximum(probabilities[:, *box], FLOOR)
    if settings.appearance_weight:
        z, y, x = box
        refined[:, *box] = _with_appearance(unary, spacing_mm, settings, image[..., z, y, x])
    else:
        kernels = _kernels(contested.shape, box, settings.sigma_mm / spacing_mm)
        refined[:, *box] = _mean_field(unary, kernels, settings)
    return refined


def reach_mm(settings: Crf) -> float:
    """How far one iteration carries a voxel's influence."""
    appearance_mm = settings.appearance_sigma_mm if settings.appearance_weight else 0
    return REACH_SIGMAS * max(settings.sigma_mm, appearance_mm)


def _kernels(
    shape: tuple[int, ...], box: Box, sigmas: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each axis, the normalised blur within the box as a matrix, and its whole rows' sums."""
    kernels = []
    for length, part, sigma in zip(shape, box, sigmas, strict=True):
        offsets = np.arange(length) / sigma
        gaussian = np.where(offsets <= REACH_SIGMAS + 1, np.exp(-(offsets**2) / 2), 0)
        matrix = gaussian[np.abs(np.subtract.outer(np.arange(length), np.arange(length)))]
        scale = matrix.sum(axis=1) ** -0.5
        matrix = (matrix[part] * scale[part, None] * scale).astype(np.float32)
        kernels.append((np.ascontiguousarray(matrix[:, part]), matrix.sum(axis=1)))
    return kernels


def _mean_field(
    unary: np.ndarray, kernels: list[tuple[np.ndarray, np.ndarray]], settings: Crf
) -> np.ndarray:
    """With a Gaussian term alone, passing messages is one blur along each axis."""
    (along_z, sum_z), (along_y, sum_y), (along_x, sum_x) = kernels
    total = sum_z[:, None, None] * sum_y[:, None] * sum_x
    beliefs = unary.copy()
    for _ in range(settings.iterations):
        in_plane = along_y @ beliefs[1:] @ along_x
        messages = (along_z @ in_plane.reshape(*in_plane.shape[:2], -1)).reshape(in_plane.shape)
        # Beliefs sum to one, so the background's message needs no blur of its own.
        beliefs[0], beliefs[1:] = total - messages.sum(axis=0), messages
        beliefs -= beliefs.max(axis=0)
        beliefs *= settings.weight
        np.exp(beliefs, out=beliefs)
        beliefs *= unary
        beliefs /= beliefs.sum(axis=0)
    return beliefs


def _with_appearance(
    unary: np.ndarray, spacing_mm: np.ndarray, settings: Crf, image: np.ndarray
) -> np.ndarray:
    try:
        from pydensecrf.densecrf import DenseCRF
    except ImportError:
        raise InputError(
            "This model's CRF has an appearance term, which needs pydensecrf. "
            "Install segwright[crf], or switch the CRF off."
        ) from None

    def rows(array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array, np.float32).reshape(-1, unary[0].size)

    positions_mm = rows(np.indices(unary.shape[1:]) * spacing_mm[:, None, None, None])
    appearance = [
        positions_mm / settings.appearance_sigma_mm,
        rows(image) / settings.appearance_sigma_intensity,
    ]
    field = DenseCRF(unary[0].size, len(unary))
    field.setUnaryEnergy(rows(-np.log(unary)))
    field.addPairwiseEnergy(positions_mm / settings.sigma_mm, compat=settings.weight)
    field.addPairwiseEnergy(np.concatenate(appearance), compat=settings.appearance_weight)
    return np.asarray(field.inference(settings.iterations)).reshape(unary.shape)
