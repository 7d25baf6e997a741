"""Every label's probabilities, kept on disk until one label's are asked for."""

import tempfile
import threading
import weakref
from collections import defaultdict
from dataclasses import replace

import numpy as np

from segwright_inference.postprocessing.decision import SLAB_VOXELS, native_slabs, softmax
from segwright_shared.geometry.bounds import Box, bounding_box
from segwright_shared.geometry.boxes import absolute, relative, shape_of
from segwright_shared.geometry.volume import Volume
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.preprocessing import Grid
from segwright_shared.workspace.paths import Workspace

LEAST_PROBABILITY = 1e-6
"""Less is kept as 0, which is what makes a map of a large scan small."""
HELD_BYTES = 2**26


class ProbabilityMaps:
    """The file has no name, so a kill leaves nothing. It is not in /tmp, which may be RAM."""

    def __init__(self, image: Volume, config: InferenceConfig, grid: Grid) -> None:
        self.image, self.labels, self.grid = image, config.scored_labels, grid
        folder = Workspace.from_settings().cache
        folder.mkdir(exist_ok=True)
        self.file = tempfile.SpooledTemporaryFile(HELD_BYTES, dir=str(folder))  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.parts: dict[int, list[tuple[int, Box, int]]] = defaultdict(list)
        self.guard = threading.Lock()

    def add(self, phase: int, logits: np.ndarray, box: Box, core: Box) -> None:
        for slab, source in native_slabs(self.grid, box, core, 4 * SLAB_VOXELS / len(logits)):
            maps = softmax(self.grid.to_native(logits[:, *relative(source, box)], source, slab))
            for label, values in zip(self.labels, maps[1:], strict=True):
                is_kept = values >= LEAST_PROBABILITY
                if part := bounding_box(is_kept):
                    with self.guard:
                        place = phase, absolute(part, slab), self.file.tell()
                        self.parts[label.value].append(place)
                        self.file.write(np.multiply(values[part], is_kept[part], order="C").data)

    def __call__(self, value: int) -> Volume:
        """One label's map, with the image's shape."""
        volume = replace(self.image, data=np.zeros(self.image.data.shape, np.float32, order="F"))
        phases = [self.grid.orientation.to_network(phase) for phase in volume.phases]
        with self.guard:
            for phase, box, offset in self.parts[value]:
                values = np.empty(shape_of(box), np.float32)
                self.file.seek(offset)
                self.file.readinto(values.data)
                phases[phase][box] = values
        return volume
