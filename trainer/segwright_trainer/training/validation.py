"""A trial's Dice: quick, on the network's grid, and the same samples every time."""

import numpy as np
import torch
from torch import Tensor

from segwright_shared.datasets.splits import spread
from segwright_shared.models.architecture import Shape
from segwright_shared.training.recipe import Plan
from segwright_trainer.data.cases import PreparedCase
from segwright_trainer.data.sampling import halved
from segwright_trainer.data.warping import PatchExtractor, Placement
from segwright_trainer.networks.network import Network
from segwright_trainer.training.device import mixed_precision
from segwright_trainer.training.losses import LOGITS_AT_ONCE, exclusions_of
from segwright_trainer.training.memory import fitting_voxels, is_out_of_memory

VOXELS = {"cpu": 1_500_000, "cuda": 100_000_000}
LEAST_CASES = 6

Box = tuple[PreparedCase, np.ndarray, np.ndarray]
"""A case, with a centre and a shape in it."""


class Validation:
    """Each case's box around its labels, or the recipe's cut of every slice.

    Where not all fit in `VOXELS`, some are drawn across the sizes, and large boxes are cut down.
    """

    def __init__(self, cases: list[PreparedCase], plan: Plan, device: torch.device) -> None:
        config = plan.method
        extract = PatchExtractor(config.preprocessing.context, device)
        self.device = device
        self.scored = [n for n, label in enumerate(config.labels, 1) if not label.ignored]
        self.exclusions = exclusions_of(cases[0].undrawn if cases else (), config.classes, device)
        boxes = [(case, *_validation_box(case, plan)) for case in cases]
        if not plan.recipe.whole_slices:
            boxes = _within(boxes, VOXELS[device.type], config.architecture.multiple)
        self.samples = []
        for case, centre, shape in boxes:
            images, classes = extract([Placement(case, centre)], shape.tolist())
            self.samples.append(
                (images[0], classes[0].int() if case.undrawn else classes[0].byte())
            )

    @torch.no_grad()
    def dice(self, network: Network) -> float:
        was_training = network.training
        network.eval()
        classes = len(network.head.weight)
        kept = torch.tensor([0, *self.scored], device=self.device)
        scores = []
        for image, truth in self.samples:
            found = _segmented(network, image, kept)
            if self.exclusions is not None:
                found, truth = (
                    found * (self.exclusions[found, truth // classes] == 0),
                    truth % classes,
                )
            pairs = truth.long() * classes + found
            confusion = pairs.flatten().bincount(minlength=classes**2).view(classes, -1)
            confusion = confusion[kept][:, kept]
            scores.append((2 * confusion.diag() / (confusion.sum(0) + confusion.sum(1)))[1:])
        network.train(was_training)
        return torch.cat(scores).nanmean().nan_to_num().item()


def _segmented(network: Network, image: Tensor, kept: Tensor) -> Tensor:
    """Each voxel's likeliest class among `kept`. What the memory cannot hold is done in halves."""
    shape, device = image.shape[1:], image.device
    half = halved(shape, network.architecture.multiple)
    if network.architecture.dimensions == 2 and shape[0] > 1:  # This changes no result.
        half = (-(-shape[0] // 2), shape[1], shape[2])
    if half == shape or shape.numel() <= fitting_voxels(network.architecture, device):
        try:
            with mixed_precision(device):
                features, weight, bias = network.voxel_features(image[None])
            parts = features.split(LOGITS_AT_ONCE[device.type] // len(kept))
            logits = (torch.addmm(bias[kept, None], weight[kept], x.float().T) for x in parts)
            return kept[torch.cat([each.max(0).indices for each in logits])].view(shape)
        except (RuntimeError, MemoryError) as error:
            if half == shape or not is_out_of_memory(error):
                raise
    axis = next(axis for axis in range(3) if half[axis] < shape[axis])
    halves = image.split(half[axis], axis + 1)
    return torch.cat([_segmented(network, each, kept) for each in halves], axis)


def _validation_box(case: PreparedCase, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    architecture, sample = plan.method.architecture, plan.recipe.sample_shapes[0]
    low, high = case.bounds
    multiple = np.array(architecture.multiple)
    shape = np.ceil(np.clip(high - low + 4, sample, np.maximum(sample, 160)) / multiple) * multiple
    centre, middle = (low + high) / 2, (case.shape - 1) / 2
    if plan.recipe.whole_slices:
        centre, shape = middle, np.array(sample)
    if architecture.dimensions == 2:
        centre[0], shape[0] = middle[0], case.shape[0] // case.context_step or 1
    return centre, shape.astype(int)


def _within(boxes: list[Box], voxels: int, multiple: Shape) -> list[Box]:
    """A box that is cut down is centred on one label, each in its turn."""
    count = max(int(voxels / np.mean([shape.prod() for _, _, shape in boxes])), LEAST_CASES)
    chosen = spread(
        sorted(boxes, key=lambda box: np.prod(box[0].bounds[1] - box[0].bounds[0])), count
    )
    most = max(2 * voxels / len(chosen), np.prod(multiple) * 8)
    cut = []
    for turn, (case, centre, whole) in enumerate(chosen):
        shape = whole
        while shape.prod() > most:
            shape = np.array(halved(shape.tolist(), multiple))
        if places := list(case.foreground.values()):
            room = (whole - shape) / 2
            centre = np.clip(places[turn % len(places)].mean(axis=0), centre - room, centre + room)
        cut.append((case, centre, shape))
    return cut
