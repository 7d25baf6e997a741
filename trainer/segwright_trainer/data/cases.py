"""Cases made ready for sampling, once per dataset and preprocessing."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from segwright_shared.atomic import staged
from segwright_shared.datasets.dataset import Case, Dataset
from segwright_shared.datasets.partial import Reference
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.labels import HIGHEST_VALUE
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.preprocessing import Grid, preprocess
from segwright_shared.workspace.paths import case_file
from segwright_trainer.data.heads.outline import brain_depth

POINTS_PER_LABEL = 1000
FINEST_CLASSES = 1.5
"""Classes are kept on the scan's own grid, unless that is over so many times the network's."""
MAPPED_FILES = 256

Undrawn = tuple[tuple[int, ...], ...]
"""Sets of classes that were not drawn, if a dataset has any. The first is none, the second all."""


@dataclass(frozen=True)
class PreparedCase:
    """A case's arrays, mapped from files as they are needed: a dataset need not fit in memory."""

    stem: Path
    undrawn: Undrawn = ()

    @property
    def image(self) -> np.ndarray:
        """(channels, z, y, x) on the network's grid."""
        return _mapped(self._file("image"))

    @property
    def classes(self) -> np.ndarray:
        """The same field of view on a grid of its own, so that sampling rounds it only once.

        A voxel's class has n times the number of classes added, where `undrawn[n]` applies to it.
        """
        return _mapped(self._file("classes"))

    @property
    def depth(self) -> np.ndarray:
        """(1, z, y, x) as `brain_depth` gives it, for a case that is normalised by its tissue."""
        return _mapped(self._file("depth"))

    @cached_property
    def context_step(self) -> int:
        path = self._file("step")
        return int(np.load(path)[0]) if path.exists() else 1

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

    def write(
        self, image: np.ndarray, classes: np.ndarray, spots: np.ndarray, **more: np.ndarray
    ) -> None:
        """`spots` has a label's value and a place in `image` on each row."""
        for name, array in (more | {"image": image, "classes": classes, "spots": spots}).items():
            with staged(self._file(name)) as draft:
                np.save(draft, np.ascontiguousarray(array))

    def _file(self, name: str) -> Path:
        return self.stem.with_suffix(f".{name}.npy")


def prepared_cases(
    datasets: DatasetRegistry, dataset: Dataset, cases: list[Case], config: InferenceConfig
) -> list[PreparedCase]:
    """Those that the workspace's cache lacks are prepared, one at a time."""
    key = dataset.digest + config.model_dump_json(include={"labels", "preprocessing"})
    if undrawn := _undrawn(dataset, config):
        key += repr([case.undrawn for case in dataset.cases])
    cache = datasets.cache_folder(dataset.name) / hashlib.sha256(key.encode()).hexdigest()[:16]
    prepared = [PreparedCase(cache / Path(case_file(case.id)).stem, undrawn) for case in cases]
    for case, files in zip(cases, prepared, strict=True):
        if not files.is_written:
            files.write(**_prepare(datasets, dataset, case, config))
    return prepared


def _prepare(
    datasets: DatasetRegistry, dataset: Dataset, case: Case, config: InferenceConfig
) -> dict[str, np.ndarray]:
    study, mask = datasets.read_case(dataset, case)
    grid = Grid.of(mask, config.preprocessing)
    image = preprocess([channel.data for channel in study.channels], grid, config.preprocessing)
    values = grid.orientation.to_network(_classes(mask, dataset, config))
    shape = np.minimum(values.shape, np.ceil(np.multiply(grid.shape, FINEST_CLASSES))).astype(int)
    values = values[np.ix_(*map(nearest, map(np.arange, shape), values.shape / shape, strict=True))]
    spots = _spots(values, config)
    spots[:, 1:] = (spots[:, 1:] + 0.5) * grid.shape / shape - 0.5
    arrays = {"image": image.astype(np.float16), "classes": values, "spots": spots}
    if grid.context_step > 1:
        arrays["step"] = np.array([grid.context_step])
    if config.preprocessing.by_tissue:
        contrasts = [channel.contrast for channel in config.preprocessing.channels]
        flair = image[contrasts.index("FLAIR") if "FLAIR" in contrasts else 0]
        arrays["depth"] = brain_depth(flair, grid.spacing_mm)[None].astype(np.float16)
    return arrays


def _undrawn(dataset: Dataset, config: InferenceConfig) -> Undrawn:
    if not any(case.undrawn or case.unlabelled_share for case in dataset.cases):
        return ()
    own = sorted({_class_numbers(case.undrawn, config) for case in dataset.cases})
    return tuple(dict.fromkeys([(), tuple(range(1, config.classes)), *own]))


def _class_numbers(values: Collection[int], config: InferenceConfig) -> tuple[int, ...]:
    return tuple(n for n, label in enumerate(config.labels, 1) if label.value in values)


def _classes(mask: Reference, dataset: Dataset, config: InferenceConfig) -> np.ndarray:
    undrawn = _undrawn(dataset, config) or ((),)
    dtype = np.uint8 if len(undrawn) * config.classes <= 256 else np.int32
    offset = undrawn.index(_class_numbers(mask.undrawn, config)) * config.classes
    class_of = np.full(HIGHEST_VALUE + 1, offset, dtype)
    class_of[[label.value for label in config.labels]] = offset + np.arange(1, config.classes)
    classes = class_of[mask.data]
    if mask.unlabelled is not None:
        classes[mask.unlabelled] = config.classes
    return classes


def nearest(indices: np.ndarray, zoom: float) -> np.ndarray:
    """The voxels that hold these voxels' centres, on a grid with `zoom` times as many."""
    return np.floor((indices + 0.5) * zoom).astype(int)


def _spots(classes: np.ndarray, config: InferenceConfig) -> np.ndarray:
    """About `POINTS_PER_LABEL` voxels of each scored label, or all it has, as (value, z, y, x)."""
    total = np.int16(config.classes)
    counts = sum(np.bincount(x.ravel() % total, minlength=config.classes) for x in classes)
    values = np.array([0, *(label.value * (not label.ignored) for label in config.labels)])
    chance = (values > 0) * POINTS_PER_LABEL / np.maximum(counts, 1)
    rng, spots = np.random.default_rng(0), []
    for z, plane in enumerate(each % total for each in classes):
        y, x = np.nonzero(plane)
        rows = np.stack([values[plane[y, x]], np.full_like(y, z), y, x], axis=1)
        spots.append(rows[rng.random(len(rows)) < chance[plane[y, x]]])
    return np.concatenate(spots).astype(np.float32)


@lru_cache(maxsize=MAPPED_FILES)
def _mapped(path: Path) -> np.ndarray:
    """Each mapped file takes a descriptor, and a process has few."""
    return np.asarray(np.load(path, mmap_mode="r"))
