"""A network's logits for one study, on the network's grid and within the memory at hand."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segwright_inference.postprocessing.crf import FLOOR, reach_mm, refine
from segwright_inference.postprocessing.decision import softmax
from segwright_inference.prediction.image import NetworkImage
from segwright_inference.prediction.patches import Block, Reader, predict_blocks
from segwright_inference.prediction.tiling import fit_window, plan, round_up
from segwright_inference.runtimes.onnx_runtime import Runner
from segwright_inference.runtimes.resources import cpu_threads, memory_bytes
from segwright_inference.stopwatch import Stopwatch
from segwright_shared.geometry.bounds import Box
from segwright_shared.geometry.boxes import absolute, shape_of
from segwright_shared.geometry.resampling import reach
from segwright_shared.geometry.volume import Volume
from segwright_shared.models.inference_config import InferenceConfig, Patching
from segwright_shared.models.preprocessing import Grid

LIVE_FEATURE_MAPS, LIVE_LOGITS = 12, 4
"""A patch holds at most so many times its widest full-size layer, and its logits, at once."""
PATCH_BYTES = 2.3e9
"""A convolutional network gains little from more, and any machine of 8 GB gives the same mask."""
MEMORY_SHARE = 1 / 3
WAITING_SHARE = 0.1
"""Of a patch's memory, for the logits that wait to be blended with a later patch."""
BLOCK_BYTES = 2**26


@dataclass(frozen=True)
class Predictor:
    """`patching` has a window that fits in `budget_bytes`."""

    config: InferenceConfig
    runner: Runner
    watch: Stopwatch
    grid: Grid
    patching: Patching
    budget_bytes: float
    phases_at_once: int

    @classmethod
    def of(cls, image: Volume, config: InferenceConfig, runner: Runner, watch: Stopwatch) -> Self:
        grid, multiple = Grid.of(image, config.preprocessing), config.architecture.multiple
        budget_bytes = MEMORY_SHARE * memory_bytes()
        if not config.architecture.is_recurrent:
            budget_bytes = min(budget_bytes, PATCH_BYTES)
        window = map(
            min,
            config.patching.window,
            map(round_up, grid.shape, multiple, strict=True),
            strict=True,
        )
        patching = config.patching.replace(window=tuple(window))
        patching = fit_window(patching, multiple, budget_bytes / _bytes_per_voxel(config))
        # Small images keep the cores busier side by side than they do one after another.
        fitting = budget_bytes / _bytes_per_voxel(config) / math.prod(grid.shape)
        phases_at_once = int(np.clip(fitting, 1, cpu_threads()))
        return cls(config, runner, watch, grid, patching, budget_bytes, phases_at_once)

    def halved(self) -> Self | None:
        """With half the window and one phase at a time; None if the window can be no smaller."""
        voxels = math.prod(self.patching.window) / 2
        patching = fit_window(self.patching, self.config.architecture.multiple, voxels)
        if patching == self.patching or patching.paper_rule:
            return None
        return replace(self, patching=patching, phases_at_once=1)

    def sees_as(self, other: Self) -> bool:
        """Whether the windows differ at most in how many slices a 2D network takes at once."""
        axes = slice(-self.config.architecture.dimensions, None)
        return self.patching.window[axes] == other.patching.window[axes]

    def blocks(self, image: NetworkImage, box: Box) -> Iterator[Block]:
        """Within `box`, mirrored and refined as the card says, with the halo for `to_native`."""
        steps, grid = self.config.refinement, self.grid
        halo = reach(grid.shape, grid.native_shape)
        if steps.use_crf:  # Each iteration reaches further, but what passes two kernels is slight.
            halo += np.ceil(2 * reach_mm(steps.crf) / grid.spacing_mm).astype(int)
        with self.watch("preprocess"):
            read = image.reader(box)
        runner = self._with_mirroring if steps.mirrored else self.runner
        for logits, around, core in self.raw_blocks(
            read, shape_of(box), runner, tuple(halo.tolist())
        ):
            if steps.use_crf:
                with self.watch("crf"):
                    intensities = read(around)[:, self.config.preprocessing.context]
                    refined = refine(softmax(logits), grid.spacing_mm, steps.crf, intensities)
                    logits = np.log(np.maximum(refined, FLOOR, out=refined), out=refined)
            yield Block(logits, absolute(around, box), absolute(core, box))

    def raw_blocks(
        self,
        read: Reader,
        shape: tuple[int, ...],
        runner: Runner,
        halo: tuple[int, ...] = (0, 0, 0),
    ) -> Iterator[Block]:
        """The classes are the background, then each scored label."""
        config, voxel_bytes = self.config, 4 * self.config.classes
        waiting_voxels = WAITING_SHARE * min(self.budget_bytes, PATCH_BYTES) / voxel_bytes
        axes = plan(shape, self.patching, config.architecture.multiple, waiting_voxels)
        blocks = predict_blocks(
            self._with_threshold(runner), read, axes, BLOCK_BYTES / voxel_bytes, halo
        )
        scored = [True] + [not label.ignored for label in config.labels]
        while True:
            with self.watch("network"):
                block = next(blocks, None)
            if block is None:
                return
            yield block if all(scored) else block._replace(logits=block.logits[scored])

    def _with_threshold(self, runner: Runner) -> Runner:
        """The lesions' logits are shifted, so that they win from the card's threshold on."""
        threshold = self.config.refinement.lesion_threshold
        if threshold == 0.5:
            return runner
        is_lesion = np.array(
            [False] + [x.kind == "lesions" for x in self.config.labels], np.float32
        )
        shifts = is_lesion[:, None, None, None] * math.log((1 - threshold) / threshold)
        return lambda patch: runner(patch) + shifts

    def _with_mirroring(self, patch: np.ndarray) -> np.ndarray:
        mirrored = self.runner(np.ascontiguousarray(patch[..., ::-1]))[..., ::-1]
        return (self.runner(patch) + mirrored) / 2


def _bytes_per_voxel(config: InferenceConfig) -> int:
    width = config.architecture.full_size_width
    return 4 * (LIVE_FEATURE_MAPS * width + LIVE_LOGITS * config.classes)
