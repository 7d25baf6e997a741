"""A network's logits for one study, on the network's grid."""

from collections.abc import Sequence

import numpy as np

from segwright_inference.crf import FLOOR, refine
from segwright_inference.decision import softmax
from segwright_inference.patches import predict
from segwright_inference.runtime import Network
from segwright_inference.stopwatch import Stopwatch
from segwright_inference.tiling import fit_window
from segwright_shared.architecture import Dense
from segwright_shared.bounds import Box, bounding_box
from segwright_shared.card import Method
from segwright_shared.preprocessing import Grid, preprocess, with_context
from segwright_shared.volume import Volume

LIVE_FEATURE_MAPS = 12
"""A runtime holds about this many times the widest full-size layer at once."""


class Predictor:
    def __init__(self, image: Volume, method: Method, network: Network, watch: Stopwatch) -> None:
        self.method, self.network, self.watch = method, network, watch
        self.grid = Grid.of(image, method.preprocessing)
        self.multiple = method.architecture.multiple
        padded = -(-np.array(self.grid.shape) // self.multiple) * self.multiple
        window = tuple(np.minimum(method.patching.window, padded).tolist())
        self.patching = fit_window(
            method.patching.but(window=window), self.multiple, _bytes_per_voxel(method)
        )

    def logits(
        self, images: Sequence[np.ndarray], box: Box, slices: slice = slice(None)
    ) -> np.ndarray:
        """For one phase's channels, within `box`: the background, then each scored label.

        With `slices`, only those are looked at: once, and without the CRF.
        """
        method, refinement = self.method, self.method.refinement
        in_full = slices == slice(None)
        with self.watch("preprocess"):
            image = preprocess(images, self.grid, method.preprocessing, box)
            stacked = with_context(image, method.preprocessing.context)[:, :, slices]
        with self.watch("network"):
            network = self._both_ways if refinement.mirrored and in_full else self.network
            logits = predict(network, stacked, self.patching, self.multiple)
        if len(method.scored_labels) < len(method.labels):
            logits = logits[[True] + [not label.ignored for label in method.labels]]
        if refinement.use_crf and in_full:
            with self.watch("crf"):
                refined = refine(softmax(logits), self.grid.spacing_mm, refinement.crf, image)
                return np.log(np.maximum(refined, FLOOR))
        return logits

    def trimmed(self, logits: np.ndarray, box: Box) -> tuple[np.ndarray, Box]:
        """Only the part in which a label wins somewhere, since resampling the rest is wasted."""
        margin = np.ceil(np.divide(self.grid.shape, self.grid.native_shape)) * 2 + 1
        inner = bounding_box(logits[1:].max(axis=0) > logits[0], margin)
        if inner is None:
            return logits, box
        moved = (
            slice(b.start + i.start, b.start + i.stop) for b, i in zip(box, inner, strict=True)
        )
        return logits[:, *inner], tuple(moved)

    def _both_ways(self, patch: np.ndarray) -> np.ndarray:
        mirrored = self.network(np.ascontiguousarray(patch[..., ::-1]))[..., ::-1]
        return (self.network(patch) + mirrored) / 2


def _bytes_per_voxel(method: Method) -> int:
    architecture = method.architecture
    if isinstance(architecture, Dense):
        widest = sum(layer.filters for layer in architecture.blocks[-1])
    else:
        widest = max(layer.channels for layer in architecture.layers)
    return 4 * LIVE_FEATURE_MAPS * max(widest, method.classes)
