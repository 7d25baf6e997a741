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


@dataclass(frozen=True, eq=False)
class PreparedCase:
    """`image` is (channels, z, y, x) on the network's grid.

    `classes` covers the same field of view on the scan's own grid, so that sampling interpolates
    it only once. `foreground` has, for each scored label present, (n, 3) places in `image`.
    """

    image: np.ndarray
    classes: np.ndarray
    foreground: list[np.ndarray]

    @property
    def shape(self) -> np.ndarray:
        return np.array(self.image.shape[1:])

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the labels' box, or of the image where it has none."""
        foreground = (
            np.concatenate(self.foreground)
            if self.foreground
            else np.array([(0, 0, 0), self.shape - 1])
        )
        return foreground.min(axis=0), foreground.max(axis=0)


def prepared_cases(
    datasets: DatasetRegistry, dataset: Dataset, cases: list[Case], config: InferenceConfig
) -> list[PreparedCase]:
    """Arrays are mapped from a cache in the workspace, so a dataset need not fit in memory."""
    key = dataset.digest + config.model_dump_json(include={"labels", "preprocessing"})
    cache = datasets.cache / hashlib.sha256(key.encode()).hexdigest()[:16]
    prepared = []
    for case in cases:
        stem = cache / Path(case_file(case.id)).stem
        if not stem.with_suffix(".spots.npy").exists():
            for name, array in _prepare(datasets, dataset, case, config).items():
                with staged(stem.with_suffix(f".{name}.npy")) as draft:
                    np.save(draft, np.ascontiguousarray(array))
        prepared.append(_load(stem))
    return prepared


def _prepare(
    datasets: DatasetRegistry, dataset: Dataset, case: Case, config: InferenceConfig
) -> dict[str, np.ndarray]:
    study, mask = datasets.read_case(dataset, case)
    grid = Grid.of(mask, config.preprocessing)
    image = preprocess([channel.data for channel in study.channels], grid, config.preprocessing)
    class_of = np.zeros(256, np.uint8)
    class_of[[label.value for label in config.labels]] = range(1, config.classes)
    classes = class_of[grid.orientation.to_network(mask.data)]
    foreground = []
    for label in config.scored_labels:
        where = np.argwhere(classes == class_of[label.value])
        where = np.random.default_rng(0).permutation(where)[:POINTS_PER_LABEL]
        places = (where + 0.5) * grid.shape / classes.shape - 0.5
        foreground.append(np.insert(places, 0, label.value, axis=1))
    return {
        "image": image.astype(np.float16),
        "classes": classes,
        "spots": np.concatenate(foreground),
    }


@lru_cache(maxsize=4096)
def _load(stem: Path) -> PreparedCase:
    foreground = np.load(stem.with_suffix(".spots.npy"))
    return PreparedCase(
        image=_array(stem.with_suffix(".image.npy")),
        classes=_array(stem.with_suffix(".classes.npy")),
        foreground=[
            foreground[foreground[:, 0] == value, 1:] for value in np.unique(foreground[:, 0])
        ],
    )


def _array(path: Path) -> np.ndarray:
    """Each mapped file takes a descriptor, so small ones are simply read."""
    return np.load(path, mmap_mode="c" if path.stat().st_size > 8e6 else None)
