"""The training loss, in memory that does not grow with classes times voxels."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from segwright_trainer.data.cases import Undrawn
from segwright_trainer.networks.network import VoxelFeatures

LOGITS_AT_ONCE = {"cpu": 2**21, "cuda": 2**27}
EXCLUDED = -1e4


def exclusions_of(undrawn: Undrawn, classes: int, device: torch.device) -> Tensor | None:
    """(classes, sets): what to add to a logit, to take a class that was not drawn out of play."""
    rows = [[EXCLUDED * (n in each) for each in undrawn] for n in range(classes)]
    return torch.tensor(rows, device=device) if undrawn else None


def segmentation_loss(
    output: VoxelFeatures, classes: Tensor, with_dice: bool, exclusions: Tensor | None = None
) -> Tensor:
    """Cross-entropy, plus one minus the mean soft Dice of the labels that the batch holds.

    `classes` is (samples, z, y, x). A label that is absent has only its cross-entropy: Dice would
    reward never predicting it, which a rare label does not recover from.

    With `exclusions`, a voxel's softmax is over the classes that were drawn there, so the others
    get no gradient. Where none was, the background alone is left, and the voxel costs nothing.
    """
    sums = ClassSums.apply(*output, classes.flatten(), exclusions)
    log_likelihood, overlap, predicted, labelled = sums
    voxels = classes.numel() if exclusions is None else (classes != len(exclusions)).sum().clamp(1)
    loss = -log_likelihood / voxels
    if with_dice:
        dice, present = (2 * overlap + 1) / (predicted + labelled + 1), labelled[1:].sign()
        loss = loss + ((1 - dice[1:]) * present).sum() / present.sum().clamp(min=1)
    return loss


class ClassSums(torch.autograd.Function):
    """The head, the softmax and the loss's sums over voxels, for a part of the voxels at a time.

    With p a voxel's probabilities and t its class, the sums are those of log p[t], and for each
    class c, of p[c] where t = c, of p[c], and of 1 where t = c. The backward pass computes the
    probabilities again, so they are never all held.
    """

    @staticmethod
    def forward(
        context: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        classes: Tensor,
        exclusions: Tensor | None,
    ) -> tuple[Tensor, ...]:
        context.save_for_backward(features, weight, bias, classes, exclusions)
        log_likelihood, sums = bias.new_zeros(()), bias.new_zeros(3, len(bias))
        overlap, predicted, labelled = sums
        for _, _, logits, truth in _parts(features, weight, bias, classes, exclusions):
            log_p = logits.log_softmax(0)
            log_right = log_p.gather(0, truth[None])[0]
            log_likelihood += log_right.sum()
            predicted += log_p.exp_().sum(1)
            overlap.scatter_add_(0, truth, log_right.exp_())
            labelled.scatter_add_(0, truth, log_right.fill_(1))
        context.mark_non_differentiable(labelled)
        return log_likelihood, overlap, predicted, labelled

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        """For a gradient g of the probabilities, that of the logits is p g - p sum(p g)."""
        by_likelihood, by_overlap, by_predicted, _ = gradients
        features, weight, bias, classes, exclusions = context.saved_tensors
        to_features, to_weight, to_bias = map(torch.zeros_like, (features, weight, bias))
        for part, inputs, logits, truth in _parts(features, weight, bias, classes, exclusions):
            p = logits.softmax(0)
            at_truth = p.gather(0, truth[None]).mul_(by_overlap.gather(0, truth))
            total = torch.addmm(at_truth.add_(by_likelihood), by_predicted[None], p)
            to_logits = p.mul_(torch.sub(by_predicted[:, None], total, out=logits))
            to_logits.scatter_add_(0, truth[None], at_truth)
            to_features[part] = to_logits.T @ weight
            to_weight.addmm_(to_logits, inputs)
            to_bias += to_logits.sum(1)
        return to_features, to_weight, to_bias, None, None


def _parts(
    features: Tensor, weight: Tensor, bias: Tensor, classes: Tensor, exclusions: Tensor | None
) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
    """Some voxels, with their features, logits and classes. (classes, voxels) vectorises best."""
    count = LOGITS_AT_ONCE[features.device.type] // len(bias)
    for start in range(0, len(features), count):
        part = slice(start, start + count)
        inputs, truth = features[part].to(weight.dtype), classes[part]
        logits = torch.addmm(bias[:, None], weight, inputs.T)
        if exclusions is not None:
            logits += exclusions.index_select(1, truth // len(bias))
            truth = truth % len(bias)
        yield part, inputs, logits, truth
