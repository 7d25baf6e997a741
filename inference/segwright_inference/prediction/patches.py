"""A network applied to an image of any size, in overlapping patches that are blended linearly."""

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from segwright_inference.prediction.tiling import Tile, plan
from segwright_inference.runtimes.onnx_runtime import Runner
from segwright_inference.runtimes.resources import cpu_threads
from segwright_shared.errors import SegwrightError
from segwright_shared.models.architecture import Shape
from segwright_shared.models.inference_config import Patching

# Blending goes a few planes at a time, so that its temporary arrays stay in the cache.
SLAB_VOXELS = 2**15


def predict(runner: Runner, image: np.ndarray, patching: Patching, multiple: Shape) -> np.ndarray:
    """Float32 logits (classes, z, y, x) for an image (..., z, y, x), which may be a strided view.

    The network sees each patch as (channels, z, y, x), with sizes that `multiple` divides.
    """
    shape = image.shape[-3:]
    patches = list(itertools.product(*plan(shape, patching, multiple)))
    blended = np.empty(0, np.float32)
    with ThreadPoolExecutor(cpu_threads()) as threads:
        for tiles in patches:
            logits = runner(_cut(image, tiles))[:, *(tile.in_patch for tile in tiles)]
            if len(patches) == 1:
                return _checked(logits)
            if not blended.size:
                blended = np.zeros((len(logits), *shape), np.float32)
            _blend(blended[:, *(tile.in_image for tile in tiles)], logits, tiles, threads)
    return blended


def _cut(image: np.ndarray, tiles: Sequence[Tile]) -> np.ndarray:
    z, y, x = tiles
    part = image[..., z.in_image, y.in_image, x.in_image]
    size = (z.size, y.size, x.size)
    if part.shape[-3:] == size:
        return np.ascontiguousarray(part, np.float32).reshape(-1, *size)
    patch = np.zeros(image.shape[:-3] + size, np.float32)
    patch[..., z.in_patch, y.in_patch, x.in_patch] = part
    return patch.reshape(-1, *size)


def _checked(logits: np.ndarray) -> np.ndarray:
    if not (math.isfinite(logits.min()) and math.isfinite(logits.max())):
        raise SegwrightError(
            "The network gave NaN or infinite values, so there is no result. "
            "The model is damaged, or the image is far from any that it was trained on."
        )
    return logits.astype(np.float32, copy=False)


def _blend(
    target: np.ndarray, logits: np.ndarray, tiles: Sequence[Tile], threads: ThreadPoolExecutor
) -> None:
    along_z, along_y, along_x = (tile.weights for tile in tiles)
    if along_z.min() == along_y.min() == along_x.min() == 1:
        target[...] = _checked(logits)
        return
    plane = np.outer(along_y, along_x)
    step = max(SLAB_VOXELS // plane.size, 1)

    def add(starts: np.ndarray) -> None:
        for slab in (slice(start, start + step) for start in starts):
            target[:, slab] += _checked(logits[:, slab] * (along_z[slab, None, None] * plane))

    list(threads.map(add, np.array_split(np.arange(0, len(along_z), step), cpu_threads())))
