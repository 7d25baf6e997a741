"""The training loss."""

from torch import Tensor


def segmentation_loss(logits: Tensor, targets: Tensor, with_dice: bool) -> Tensor:
    """Cross-entropy, plus one minus the batch's soft Dice. Both are (samples, classes, z, y, x)."""
    log_probabilities = logits.float().contiguous().log_softmax(dim=1)
    loss = -(targets * log_probabilities).mean() * targets.shape[1]
    if with_dice:
        probabilities, labels, voxels = log_probabilities[:, 1:].exp(), targets[:, 1:], (0, 2, 3, 4)
        overlap = (probabilities * labels).sum(voxels)
        total = probabilities.sum(voxels) + labels.sum(voxels)
        loss = loss + 1 - ((2 * overlap + 1) / (total + 1)).mean()
    return loss
