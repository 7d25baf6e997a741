"""Training batches. Each depends only on the seed and the step, so trials can share them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from segwright_shared.models.architecture import Shape
from segwright_shared.training.recipe import Plan
from segwright_trainer.data.cases import PreparedCase
from segwright_trainer.data.heads.chance import Chance
from segwright_trainer.data.heads.lesions import LesionLook
from segwright_trainer.data.heads.scans import vary_heads
from segwright_trainer.data.intensities import IntensityChanges, random_changes, vary_intensities
from segwright_trainer.data.warping import (
    Crops,
    PatchExtractor,
    Placement,
    random_deformation,
    random_matrix,
    to_device,
)

ANY_SLICE_SHARE = 0.2
"""Of the slices taken around a label, this share lies at any height, to learn where it ends."""
LEAST_BATCH = 2
"""With one sample, a batch norm learns to rely on statistics that serving does not have."""


class Draw(NamedTuple):
    """A batch on the host. `in_view` is (samples, y, x), and false where a scan is made to end."""

    crops: Crops
    changes: IntensityChanges | None = None
    in_view: np.ndarray | None = None
    head_seed: int | None = None


class Sampler:
    def __init__(
        self, cases: list[PreparedCase], plan: Plan, seed: int, device: torch.device
    ) -> None:
        self.cases, self.plan, self.seed, self.device = cases, plan, seed, device
        self.extract = PatchExtractor(plan.method.preprocessing.context, device)
        self.size = plan.recipe.gpu_batch_size if device.type == "cuda" else plan.recipe.batch_size
        self.augmentation = plan.recipe.augmentation
        self.shapes, self.halvings = plan.recipe.sample_shapes, 0
        self.slices = [(case, z) for case in cases for z in range(case.shape[0])]
        self.cases_with = defaultdict(list)
        for case in cases:
            for label in case.foreground:
                self.cases_with[label].append(case)

    @property
    def voxels(self) -> int:
        """In the largest batch."""
        return self.size * max(map(math.prod, self.shapes))

    @cached_property
    def lesions(self) -> LesionLook:
        """That of the first label of the kind, where its voxels are in the training cases."""
        config = self.plan.method
        label = config.lesion_labels[0]
        medians = [
            np.median(case.image[:, *case.foreground[label.value].round().astype(int).T], axis=1)
            for case in self.cases_with[label.value]
        ]
        contrast = torch.tensor(np.median(medians or 1, axis=0) - 1, dtype=torch.float32)
        return LesionLook(
            config.labels.index(label) + 1,
            config.classes,
            contrast.view(-1, 1, 1, 1).to(self.device),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """For the model's card."""
        sides = " x ".join(map(str, self.shapes[0]))
        note = f"To fit the trainer's memory, batches were cut to {self.size} samples of {sides}."
        return (note,) if self.halvings else ()

    def halve(self) -> bool:
        """Halve the number of samples, or else their longest side. False if neither can be done."""
        multiple = self.plan.method.architecture.multiple
        shapes = tuple(halved(shape, multiple) for shape in self.shapes)
        if not self.plan.recipe.fit_memory or (self.size <= LEAST_BATCH and shapes == self.shapes):
            return False
        if self.size > LEAST_BATCH:
            self.size = math.ceil(self.size / 2)
        else:
            self.shapes = shapes
        self.halvings += 1
        return True

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        """Images (samples, channels, z, y, x), and each voxel's class (samples, z, y, x)."""
        return self._augmented(self._draw(step))

    def batches(self, first_step: int) -> Generator[tuple[Tensor, Tensor]]:
        """Every batch from a step on. Each is read from its cases while the one before is used."""
        with ThreadPoolExecutor(1) as thread:
            upcoming = thread.submit(self._draw, first_step)
            for step in itertools.count(first_step + 1):
                drawn, upcoming = upcoming.result(), thread.submit(self._draw, step)
                yield self._augmented(drawn)

    def _draw(self, step: int) -> Draw:
        """All of a batch's random choices, and its voxels, on the host."""
        augmentation = self.augmentation
        rng = np.random.default_rng([self.seed, step])
        shape = self.shapes[step % len(self.shapes)]
        with_context = (shape[0] + 2 * self.extract.context, *shape[1:])
        samples = [
            Placement(
                *self._place(number, shape, rng),
                random_matrix(augmentation, step, rng),
                random_deformation(augmentation, with_context, rng),
            )
            for number in range(step * self.size, (step + 1) * self.size)
        ]
        crops = self.extract.crop(samples, shape, with_depth=bool(augmentation.head))
        if augmentation.head:
            return Draw(crops, head_seed=int(rng.integers(2**31)))
        if not augmentation.intensity:
            return Draw(crops)
        share = augmentation.severe_share
        changes = random_changes(self.size, crops.images.shape[1], rng, share)
        views = [_field_of_view(shape, share, rng) for _ in samples] if share else None
        return Draw(crops, changes, np.array(views) if views else None)

    def _augmented(self, draw: Draw) -> tuple[Tensor, Tensor]:
        crops, changes, in_view, head_seed = draw
        images, classes = self.extract.warp(crops)
        if (head := self.augmentation.head) and head_seed is not None:
            chance = Chance(head_seed, classes)
            images, classes = vary_heads(images, classes, head, self.lesions, chance)
        if changes:
            images = vary_intensities(images, changes)
        if in_view is not None:
            inside = to_device(in_view, self.device)[:, None, None]
            images, classes = images.mul_(inside), classes.mul_(inside)
        return self.extract.with_neighbours(images, classes)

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
        if self.cases_with and int((number + 1) * share) > int(number * share):
            # The label comes first, so that one which few cases have is seen as often as any.
            label = int(rng.choice(sorted(self.cases_with)))
            case = self.cases_with[label][rng.integers(len(self.cases_with[label]))]
            centre = _near_label(case, label, np.array(shape), rng)
            if shape[0] == 1 and rng.random() < ANY_SLICE_SHARE:
                centre[0] = rng.uniform(-0.5, case.shape[0] - 0.5)
        else:
            case = self.cases[rng.integers(len(self.cases))]
            centre = rng.uniform(-0.5, case.shape - 0.5)
        room = np.abs(case.shape - shape) / 2 + np.array(shape) // 8
        middle = (case.shape - 1) / 2
        return case, np.clip(centre, middle - room, middle + room)


def halved(shape: Sequence[int], multiple: Shape) -> Shape:
    """With its longest side halved to a multiple, unless every side is down to two multiples."""
    sides = list(shape)
    if axes := [axis for axis in range(3) if sides[axis] > 2 * multiple[axis]]:
        axis = max(axes, key=lambda axis: sides[axis])
        sides[axis] = math.ceil(sides[axis] / 2 / multiple[axis]) * multiple[axis]
    return sides[0], sides[1], sides[2]


def _field_of_view(shape: Shape, cut_share: float, rng: np.random.Generator) -> np.ndarray:
    """A cut takes up to two fifths of the sample from one side."""
    inside = np.ones(shape[1:], bool)
    if rng.random() < cut_share:
        from_side = np.rot90(inside, int(rng.integers(4)))
        from_side[: int(rng.uniform(0, 0.4) * len(from_side))] = False
    return inside


def _near_label(
    case: PreparedCase, label: int, shape: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A centre whose sample holds a voxel of the label, or all labels along axes where they fit."""
    places = case.foreground[label]
    around_point = places[rng.integers(len(places))] + rng.uniform(-0.4, 0.4, 3) * (shape - 1)
    low, high = case.bounds
    around_all = (low + high) / 2 + rng.uniform(-0.15, 0.15, 3) * (shape - 1)
    return np.where(high - low < shape, around_all, around_point)
