"""Cases made ready for sampling, once per dataset and preprocessing."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from segwright_shared.atomic import staged
from segwright_shared.datasets.dataset import Case, Dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.preprocessing import Grid, preprocess
from segwright_shared.workspace.paths import case_file

POINTS_PER_LABEL = 1000
FINEST_CLASSES = 1.5
"""Classes are kept on the scan's own grid, unless that is over so many times the network's."""
MAPPED_FILES = 256


@dataclass(frozen=True)
class PreparedCase:
    """A case's arrays, mapped from files as they are needed: a dataset need not fit in memory."""

    stem: Path

    @property
    def image(self) -> np.ndarray:
        """(channels, z, y, x) on the network's grid."""
        return _mapped(self._file("image"))

    @property
    def classes(self) -> np.ndarray:
        """The same field of view on a grid of its own, so that sampling rounds it only once."""
        return _mapped(self._file("classes"))

    @cached_property
    def shape(self) -> np.ndarray:
        return np.array(self.image.shape[1:])

    @cached_property
    def foreground(self) -> dict[int, np.ndarray]:
        """For the value of each scored label that is present, (n, 3) places in `image`."""
        spots = np.load(self._file("spots")).astype(np.float32)
        return {int(value): spots[spots[:, 0] == value, 1:] for value in np.unique(spots[:, 0])}

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the labels' box, or of the image where it has none."""
        corners = np.outer((0, 1), self.shape - 1)
        places = np.concatenate([*self.foreground.values()] or [corners])
        return places.min(axis=0), places.max(axis=0)

    @property
    def is_written(self) -> bool:
        return self._file("spots").exists()

    def write(self, image: np.ndarray, classes: np.ndarray, spots: np.ndarray) -> None:
        """`spots` has a label's value and a place in `image` on each row."""
        for name, array in (("image", image), ("classes", classes), ("spots", spots)):
            with staged(self._file(name)) as draft:
                np.save(draft, np.ascontiguousarray(array))

    def _file(self, name: str) -> Path:
        return self.stem.with_suffix(f".{name}.npy")


def prepared_cases(
    datasets: DatasetRegistry, dataset: Dataset, cases: list[Case], config: InferenceConfig
) -> list[PreparedCase]:
    """Those that the workspace's cache lacks are prepared, one at a time."""
    key = dataset.digest + config.model_dump_json(include={"labels", "preprocessing"})
    cache = datasets.cache / hashlib.sha256(key.encode()).hexdigest()[:16]
    prepared = [PreparedCase(cache / Path(case_file(case.id)).stem) for case in cases]
    for case, files in zip(cases, prepared, strict=True):
        if not files.is_written:
            files.write(*_prepare(datasets, dataset, case, config))
    return prepared


def _prepare(
    datasets: DatasetRegistry, dataset: Dataset, case: Case, config: InferenceConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    study, mask = datasets.read_case(dataset, case)
    grid = Grid.of(mask, config.preprocessing)
    image = preprocess([channel.data for channel in study.channels], grid, config.preprocessing)
    values = grid.orientation.to_network(mask.data)
    shape = np.minimum(values.shape, np.ceil(np.multiply(grid.shape, FINEST_CLASSES))).astype(int)
    values = values[np.ix_(*map(nearest, map(np.arange, shape), values.shape / shape))]
    spots = _spots(values, [label.value for label in config.scored_labels])
    spots[:, 1:] = (spots[:, 1:] + 0.5) * grid.shape / shape - 0.5
    class_of = np.zeros(256, np.uint8)
    class_of[[label.value for label in config.labels]] = range(1, config.classes)
    return image.astype(np.float16), class_of[values], spots


def nearest(indices: np.ndarray, zoom: float) -> np.ndarray:
    """The voxels that hold these voxels' centres, on a grid with `zoom` times as many."""
    return np.floor((indices + 0.5) * zoom).astype(int)


def _spots(values: np.ndarray, wanted: list[int]) -> np.ndarray:
    """About `POINTS_PER_LABEL` voxels of each label, or all that it has, as (value, z, y, x)."""
    counts = sum(np.bincount(plane.ravel(), minlength=256) for plane in values)
    chance = np.isin(np.arange(256), wanted) * POINTS_PER_LABEL / np.maximum(counts, 1)
    rng, spots = np.random.default_rng(0), []
    for z, plane in enumerate(values):
        y, x = np.nonzero(plane)
        rows = np.stack([plane[y, x], np.full_like(y, z), y, x], axis=1)
        spots.append(rows[rng.random(len(rows)) < chance[rows[:, 0]]])
    return np.concatenate(spots).astype(np.float32)


@lru_cache(maxsize=MAPPED_FILES)
def _mapped(path: Path) -> np.ndarray:
    """Each mapped file takes a descriptor, and a process has few."""
    return np.asarray(np.load(path, mmap_mode="r"))
