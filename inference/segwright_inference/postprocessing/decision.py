"""From logits (classes, z, y, x) to labels. The classes are the background and scored labels."""

import numpy as np

from segwright_inference.postprocessing.components import filter_components
from segwright_shared.models.inference_config import InferenceConfig


def decide(logits: np.ndarray, config: InferenceConfig) -> np.ndarray:
    """Each voxel's likeliest label, as the user's own value, less the parts that the card drops."""
    best, mask = logits[0].copy(), np.zeros(logits.shape[1:], np.uint8)
    for label, scores in zip(config.scored_labels, logits[1:], strict=True):
        np.copyto(mask, label.value, casting="unsafe", where=scores > best)
        np.maximum(best, scores, out=best)
    steps = config.refinement
    return filter_components(mask, steps.components, best - logits[0], steps.unfiltered)


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=0))
    return np.divide(weights, weights.sum(axis=0), out=weights)


def soft_counts(logits: np.ndarray) -> np.ndarray:
    """(2, labels) sums, whose ratio is each label's Dice if its probabilities are true:

        2 * (its probability where it wins) / (the voxels where it wins + its probability anywhere)

    Sums over parts of a study add up. Every second row and column is enough.
    """
    probabilities = softmax(logits[..., ::2, ::2].reshape(len(logits), -1))
    winners, classes = probabilities.argmax(axis=0), len(logits)
    overlap = np.bincount(winners, probabilities.max(axis=0), classes)
    total = np.bincount(winners, minlength=classes) + probabilities.sum(axis=1)
    return np.stack([2 * overlap, total])[:, 1:]
