"""One phase of a study as the network sees it, made a box at a time."""

import math
from collections.abc import Sequence

import numpy as np

from segwright_inference.prediction.patches import Reader
from segwright_shared.geometry.bounds import Box, bounding_box
from segwright_shared.geometry.boxes import absolute, grown, relative, shape_of
from segwright_shared.models.inference_config import Preprocessing
from segwright_shared.models.preprocessing import Grid, intensities_of, preprocess, with_context

HELD_VOXELS = 2**24
"""A larger box is preprocessed again for each patch, rather than held."""


class NetworkImage:
    def __init__(self, images: Sequence[np.ndarray], grid: Grid, settings: Preprocessing) -> None:
        self.images, self.grid, self.settings = images, grid, settings
        self.intensities = intensities_of(images, grid, settings)

    def reader(self, box: Box) -> Reader:
        """Gives (channels, neighbours, z, y, x) for a part of `box`, counted from its corner."""
        context, step = self.settings.context, self.grid.context_step
        # A high-pass channel is normalised over the whole box.
        if math.prod(shape_of(box)) <= HELD_VOXELS or self.settings.high_pass_sigma:
            held = with_context(self._preprocessed(box), context, step)
            return lambda part: held[:, :, *part]

        def read(part: Box) -> np.ndarray:
            part = absolute(part, box)
            around = grown(part, (context * step, 0, 0), box)
            slab = with_context(self._preprocessed(around), context, step)
            return slab[:, :, *relative(part, around)]

        return read

    def occupied_box(self) -> Box | None:
        """Outside it, every channel is at its least value: the air around a body, or padding."""
        occupied = self.images[0] > self.intensities[0].low
        for image, scale in zip(self.images[1:], self.intensities[1:], strict=True):
            occupied |= image > scale.low
        box = bounding_box(self.grid.orientation.to_network(occupied))
        return box and self.grid.covering_box(box)

    def _preprocessed(self, box: Box) -> np.ndarray:
        return preprocess(self.images, self.grid, self.settings, box, self.intensities)
