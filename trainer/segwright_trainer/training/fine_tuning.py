"""Training that keeps what its parent knew: learning without forgetting (Li and Hoiem, 2016)."""

import copy
import math
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from segwright_shared.training.recipe import Recipe
from segwright_trainer.data.sampling import Sampler
from segwright_trainer.networks.network import Network
from segwright_trainer.training.device import mixed_precision
from segwright_trainer.training.loop import Trainer
from segwright_trainer.training.losses import segmentation_loss

DISTILLED_VOXELS = 2**16
"""Of a batch, evenly spread, so that the memory does not grow with classes times voxels."""


class FineTuner(Trainer):
    """`network` starts as the parent, whose batch norms keep their statistics.

    A batch is the labelled samples and then the rehearsed ones, which have no classes.
    """

    updates_norms = False

    def __init__(
        self, network: Network, sampler: Sampler, recipe: Recipe, budget_s: float, checkpoint: Path
    ) -> None:
        assert recipe.rehearsal
        self.rehearsal = recipe.rehearsal
        self.parent = copy.deepcopy(network).to(sampler.device).eval().requires_grad_(False)
        super().__init__(network, sampler, recipe, budget_s, checkpoint)

    @property
    def progress(self) -> float:
        return max(super().progress, self.step / self.rehearsal.most_steps)

    def _batches(self) -> Generator[tuple[Tensor, Tensor]]:
        rehearsed = copy.copy(self.sampler)
        rehearsed.augmentation = self.rehearsal.augmentation
        rehearsed.size, rehearsed.seed = math.ceil(rehearsed.size / 2), rehearsed.seed + 1
        with closing(super()._batches()) as own, closing(rehearsed.batches(self.step)) as others:
            for (images, classes), (more, _) in zip(own, others, strict=True):
                yield torch.cat([images, more]), classes

    def _loss(self, images: Tensor, classes: Tensor) -> Tensor:
        with mixed_precision(self.sampler.device):
            output = self.network.voxel_features(images)
            parents = self.parent.voxel_features(images[len(classes) :])
        labelled, rehearsed = (
            output._replace(features=part)
            for part in output.features.split([classes.numel(), len(parents.features)])
        )
        # An odd stride does not keep to the same columns, as a sample's sides are even.
        some = slice(None, None, len(parents.features) // DISTILLED_VOXELS | 1)
        drift = functional.cross_entropy(rehearsed.logits(some), parents.logits(some).softmax(1))
        loss = segmentation_loss(labelled, classes, self.recipe.dice_loss, self.exclusions)
        return loss + self.rehearsal.weight * drift
