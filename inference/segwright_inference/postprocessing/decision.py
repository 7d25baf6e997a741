"""From logits (classes, z, y, x) to labels. The classes are the background and scored labels."""

from collections.abc import Iterator

import numpy as np

from segwright_inference.postprocessing.components import filter_components
from segwright_shared.geometry.bounds import Box, bounding_box
from segwright_shared.geometry.boxes import absolute, grown, intersection, relative, shape_of, slabs
from segwright_shared.geometry.resampling import reach
from segwright_shared.labels import mask_dtype
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.preprocessing import Grid

SLAB_VOXELS = 2**20
LARGEST_LEAD = np.finfo(np.float16).max


class Decision:
    """The mask over `box` of the network's grid, made on the scan's own grid as blocks arrive."""

    def __init__(self, config: InferenceConfig, grid: Grid, box: Box) -> None:
        self.config, self.grid, self.native_box = config, grid, grid.native_box(box)
        self.labels = np.zeros(shape_of(self.native_box), mask_dtype(config.labels))
        is_filtered = config.refinement.components != "all"
        self.leads = np.zeros(self.labels.shape, np.float16) if is_filtered else None
        self.soft_counts = np.zeros((2, len(config.scored_labels)))

    def add(self, logits: np.ndarray, box: Box, core: Box) -> None:
        """Only the part in which a label wins somewhere matters: the rest stays background."""
        margin = np.ceil(np.divide(self.grid.shape, self.grid.native_shape)) * 2 + 1
        contested = bounding_box(logits[1:].max(axis=0) > logits[0], margin)
        if contested and (core := intersection(absolute(contested, box), core) or ()):
            self.soft_counts += soft_counts(logits[:, *relative(core, box)])
            for slab, source in native_slabs(self.grid, box, core, SLAB_VOXELS):
                self._decide(logits[:, *relative(source, box)], source, slab)

    def mask(self) -> np.ndarray:
        """Each voxel's likeliest label, as the user's value, less the parts that the card drops."""
        steps = self.config.refinement
        filter_components(self.labels, steps.components, self.leads, steps.unfiltered)
        return self.labels

    def _decide(self, logits: np.ndarray, box: Box, slab: Box) -> None:
        """A label's lead over the background is resampled only around where it has one."""
        grid, place = self.grid, relative(slab, self.native_box)
        labels, best = self.labels[place], np.zeros(shape_of(slab), np.float32)
        margin = 2 * reach(grid.shape, grid.native_shape)
        for label, scores in zip(self.config.scored_labels, logits[1:], strict=True):
            ahead = bounding_box(scores > logits[0], margin)
            if ahead and (part := intersection(grid.native_box(absolute(ahead, box)), slab)):
                lead = grid.to_native(scores[ahead] - logits[0][ahead], absolute(ahead, box), part)
                inside = relative(part, slab)
                np.copyto(labels[inside], label.value, casting="unsafe", where=lead > best[inside])
                np.maximum(best[inside], lead, out=best[inside])
        if self.leads is not None:
            np.minimum(best, LARGEST_LEAD, out=self.leads[place])


def native_slabs(grid: Grid, box: Box, core: Box, voxels: float) -> Iterator[tuple[Box, Box]]:
    """A block's core as slabs of the scan's grid, each with the part of `box` that it needs."""
    native = grid.native_box(core)
    for slab in slabs(native, voxels) if min(shape_of(native)) else ():
        yield slab, grown(grid.covering_box(slab), reach(grid.shape, grid.native_shape), box)


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = logits - logits.max(axis=0)
    np.exp(weights, out=weights)
    return np.divide(weights, weights.sum(axis=0), out=weights)


def soft_counts(logits: np.ndarray) -> np.ndarray:
    """(2, labels) sums, whose ratio is each label's Dice if its probabilities are true:

        2 * (its probability where it wins) / (the voxels where it wins + its probability anywhere)

    Sums over parts of a study add up. Every second row and column is enough.
    """
    probabilities = softmax(logits[..., ::2, ::2].reshape(len(logits), -1))
    largest, own = probabilities.max(axis=0), probabilities[1:]
    wins = (own == largest) & (own > probabilities[0])
    overlap = np.einsum("lv,v->l", wins, largest, dtype=float)
    return np.stack([2 * overlap, np.count_nonzero(wins, axis=1) + own.sum(axis=1)])
