"""The patch engine's blocks, joined into one array."""

import math

import numpy as np

from segwright_inference.prediction.patches import predict_blocks
from segwright_inference.prediction.tiling import plan
from segwright_shared.geometry.boxes import relative


def predict(
    runner, image, patching, multiple, block_voxels=2**22, halo=(0, 0, 0), waiting=math.inf
):
    shape, logits = image.shape[-3:], None
    axes = plan(shape, patching, multiple, waiting)
    for block in predict_blocks(runner, lambda box: image[(..., *box)], axes, block_voxels, halo):
        if logits is None:
            logits = np.empty((len(block.logits), *shape), np.float32)
        logits[:, *block.core] = block.logits[:, *relative(block.core, block.box)]
    return logits
