"""A mask beside its reference, on the slice where they differ most."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from segwright_inference.outputs.pictures.drawing import draw_slice, fill_slice
from segwright_inference.outputs.pictures.text import WHITE, stacked, text_block
from segwright_shared.geometry.volume import Volume
from segwright_shared.labels import Label
from segwright_shared.metrics.masks import label_values

PANEL_PX = 384
MISSED, WRONG = (70, 130, 255), (255, 60, 60)


def draw_errors(
    image: Volume, mask: Volume, reference: Volume, labels: Sequence[Label]
) -> Image.Image:
    """Three panels: the reference, the model's mask, and the voxels on which they differ."""
    ignored = np.setdiff1d(label_values(reference.data), [label.value for label in labels])
    wrong = mask.data != reference.data
    wrong &= ~np.isin(reference.data, ignored) if ignored.size else True
    index = int(np.moveaxis(wrong, image.slice_axis, 0).sum(axis=(1, 2)).argmax())
    errors = draw_slice(image, mask, (), index, size_px=PANEL_PX)
    fill_slice(errors, replace(image, data=wrong), index, WRONG)
    fill_slice(errors, replace(image, data=wrong & (mask.data == 0)), index, MISSED)
    panels = {
        f"Reference, slice {index + 1}": draw_slice(
            image, reference, labels, index, size_px=PANEL_PX
        ),
        "Model": draw_slice(image, mask, labels, index, size_px=PANEL_PX),
        "Missed in blue, wrong in red": errors,
    }
    parts = [stacked([text_block([(title, WHITE)], PANEL_PX), x]) for title, x in panels.items()]
    return Image.fromarray(np.hstack(list(map(np.asarray, parts))))
