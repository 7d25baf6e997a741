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
    return filter_components(mask, config.refinement.components, confidence=best - logits[0])


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=0))
    return np.divide(weights, weights.sum(axis=0), out=weights)
