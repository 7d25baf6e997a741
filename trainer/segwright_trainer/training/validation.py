"""A trial's Dice: quick, on the network's grid, and the same samples every time."""

import numpy as np
import torch
from torch import nn

from segwright_shared.training.recipe import Plan
from segwright_trainer.data.cases import PreparedCase
from segwright_trainer.data.warping import PatchExtractor, Placement
from segwright_trainer.training.device import mixed_precision

VOXELS = {"cpu": 1_500_000, "cuda": 100_000_000}


class Validation:
    """Each case's box around its labels, or the recipe's cut of every slice."""

    def __init__(self, cases: list[PreparedCase], plan: Plan, device: torch.device) -> None:
        config = plan.method
        extract = PatchExtractor(config.preprocessing.context, device)
        self.device = device
        self.scored = [n for n, label in enumerate(config.labels, 1) if not label.ignored]
        self.samples, voxels = [], 0
        for case in cases:
            centre, shape = _validation_box(case, plan)
            images, classes = extract([Placement(case, centre)], shape.tolist())
            self.samples.append((images[0], classes[0]))
            voxels += int(shape.prod())
            if voxels > VOXELS[device.type] and not plan.recipe.whole_slices:
                break

    @torch.no_grad()
    def dice(self, network: nn.Module) -> float:
        network.eval()
        kept = torch.tensor([0, *self.scored], device=self.device)
        scores = []
        for image, truth in self.samples:
            with mixed_precision(self.device):
                logits = network(image[None])[0]
            counted = torch.isin(truth, kept)
            found = kept[logits[kept].max(0).indices]
            for label in self.scored:
                a, b = (found == label) & counted, truth == label
                scores.append(2 * (a & b).sum() / (a.sum() + b.sum()))
        network.train()
        return torch.stack(scores).nanmean().nan_to_num().item()


def _validation_box(case: PreparedCase, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    architecture, sample = plan.method.architecture, plan.recipe.sample_shapes[0]
    low, high = case.bounds
    multiple = np.array(architecture.multiple)
    shape = np.ceil(np.clip(high - low + 4, sample, np.maximum(sample, 160)) / multiple) * multiple
    centre, middle = (low + high) / 2, (case.shape - 1) / 2
    if plan.recipe.whole_slices:
        centre, shape = middle, np.array(sample)
    if architecture.dimensions == 2:
        centre[0], shape[0] = middle[0], case.shape[0]
    return centre, shape.astype(int)
