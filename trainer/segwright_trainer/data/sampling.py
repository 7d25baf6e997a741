"""Training batches. Each depends only on the seed and the step, so trials can share them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from segwright_shared.training.recipe import Plan
from segwright_trainer.data.cases import PreparedCase
from segwright_trainer.data.intensities import vary_intensities
from segwright_trainer.data.warping import PatchExtractor, random_deformation, random_matrix

ANY_SLICE_SHARE = 0.2
"""Of the slices taken around a label, this share lies at any height, to learn where it ends."""


class Sampler:
    def __init__(
        self, cases: list[PreparedCase], plan: Plan, seed: int, device: torch.device
    ) -> None:
        self.cases, self.plan, self.seed, self.device = cases, plan, seed, device
        self.extract = PatchExtractor(
            plan.method.preprocessing.context, plan.method.classes, device
        )
        self.size = plan.recipe.gpu_batch_size if device.type == "cuda" else plan.recipe.batch_size
        self.labelled = [case for case in cases if case.foreground] or cases
        self.slices = [(case, z) for case in cases for z in range(case.shape[0])]

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        """Images (samples, channels, z, y, x), and each voxel's share of each class."""
        recipe, augmentation = self.plan.recipe, self.plan.recipe.augmentation
        rng = np.random.default_rng([self.seed, step])
        shape = recipe.sample_shapes[step % len(recipe.sample_shapes)]
        samples = [
            self.extract(
                *self._place(number, shape, rng),
                shape,
                random_matrix(augmentation, step, rng),
                random_deformation(augmentation, shape, rng, self.device),
            )
            for number in range(step * self.size, (step + 1) * self.size)
        ]
        images, targets = (torch.stack(parts) for parts in zip(*samples, strict=True))
        if augmentation.intensity:
            neighbours = 2 * self.extract.context + 1
            images = vary_intensities(images, images.shape[1] // neighbours, rng)
        return images, targets

    def _place(
        self, number: int, shape: Sequence[int], rng: np.random.Generator
    ) -> tuple[PreparedCase, np.ndarray]:
        """The case and the centre of the training's sample with this number."""
        if self.plan.recipe.whole_slices:
            epoch, index = divmod(number, len(self.slices))
            order = np.random.default_rng([self.seed, epoch, 0]).permutation(len(self.slices))
            case, z = self.slices[order[index]]
            return case, np.array([z, *(case.shape[1:] - 1) / 2])
        share = self.plan.recipe.foreground_share
        on_label = int((number + 1) * share) > int(number * share)
        cases = self.labelled if on_label else self.cases
        case = cases[rng.integers(len(cases))]
        centre = rng.uniform(-0.5, case.shape - 0.5)
        if on_label and case.foreground:
            any_slice = shape[0] == 1 and rng.random() < ANY_SLICE_SHARE
            centre[int(any_slice) :] = _near_label(case, np.array(shape), rng)[int(any_slice) :]
        room = np.abs(case.shape - shape) / 2 + np.array(shape) // 8
        middle = (case.shape - 1) / 2
        return case, np.clip(centre, middle - room, middle + room)


def _near_label(case: PreparedCase, shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A centre whose sample holds a labelled voxel, or all of them along axes where they fit."""
    foreground = case.foreground[rng.integers(len(case.foreground))]
    around_point = foreground[rng.integers(len(foreground))] + rng.uniform(-0.4, 0.4, 3) * (
        shape - 1
    )
    low, high = case.bounds
    around_all = (low + high) / 2 + rng.uniform(-0.15, 0.15, 3) * (shape - 1)
    return np.where(high - low < shape, around_all, around_point)
