"""A network's logits for one study, on the network's grid."""

from collections.abc import Sequence

import numpy as np

from segwright_inference.postprocessing.crf import FLOOR, refine
from segwright_inference.postprocessing.decision import softmax
from segwright_inference.prediction.patches import predict
from segwright_inference.prediction.tiling import fit_window
from segwright_inference.runtimes.onnx_runtime import Runner
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.geometry.bounds import Box, bounding_box
from segwright_shared.geometry.volume import Volume
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.preprocessing import Grid, preprocess, with_context

LIVE_FEATURE_MAPS = 12
"""A runtime holds about this many times the widest full-size layer at once."""


class Predictor:
    def __init__(
        self, image: Volume, config: InferenceConfig, runner: Runner, watch: Stopwatch
    ) -> None:
        self.config, self.runner, self.watch = config, runner, watch
        self.grid = Grid.of(image, config.preprocessing)
        self.multiple = config.architecture.multiple
        padded = -(-np.array(self.grid.shape) // self.multiple) * self.multiple
        window = tuple(np.minimum(config.patching.window, padded).tolist())
        self.patching = fit_window(
            config.patching.replace(window=window), self.multiple, _bytes_per_voxel(config)
        )

    def logits(
        self, images: Sequence[np.ndarray], box: Box, slices: slice = slice(None)
    ) -> np.ndarray:
        """For one phase's channels, within `box`: the background, then each scored label.

        With `slices`, only those are looked at: once, and without the CRF.
        """
        config, refinement = self.config, self.config.refinement
        in_full = slices == slice(None)
        with self.watch("preprocess"):
            image = preprocess(images, self.grid, config.preprocessing, box)
            stacked = with_context(image, config.preprocessing.context)[:, :, slices]
        with self.watch("network"):
            runner = self._with_mirroring if refinement.mirrored and in_full else self.runner
            logits = predict(runner, stacked, self.patching, self.multiple)
        if len(config.scored_labels) < len(config.labels):
            logits = logits[[True] + [not label.ignored for label in config.labels]]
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

    def _with_mirroring(self, patch: np.ndarray) -> np.ndarray:
        mirrored = self.runner(np.ascontiguousarray(patch[..., ::-1]))[..., ::-1]
        return (self.runner(patch) + mirrored) / 2


def _bytes_per_voxel(config: InferenceConfig) -> int:
    return 4 * LIVE_FEATURE_MAPS * max(config.architecture.full_size_width, config.classes)
