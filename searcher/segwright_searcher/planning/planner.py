"""What a family of networks derives from a dataset, and what all families derive alike."""

from abc import ABC, abstractmethod
from pkgutil import resolve_name

import numpy as np

from segwright_searcher.planning.space import Space
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.models.architecture import Architecture
from segwright_shared.models.families import FAMILIES
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.training.recipe import Augmentation, Plan, Recipe


class Planner[A: Architecture](ABC):
    @abstractmethod
    def config(self, dataset: Dataset) -> InferenceConfig:
        """The default preprocessing, starting network and patching."""

    @abstractmethod
    def recipe(self, dataset: Dataset, config: InferenceConfig) -> Recipe:
        """The default training for `config`, which may be a parent model's."""

    @abstractmethod
    def space(self, start: A) -> tuple[Space, np.ndarray]:
        """What the default search moves, and the starting network's policy."""

    @abstractmethod
    def paper_plan(self, dataset: Dataset, slices: int) -> Plan:
        """`--preset paper`, for a training set of so many slices."""

    def paper_space(self, start: A) -> Space:
        return self.space(start)[0]


def planner_for(kind: str) -> Planner:
    return resolve_name(FAMILIES[kind].planner)()


def median_spacing_mm(dataset: Dataset) -> np.ndarray:
    return np.median([case.spacing_mm for case in dataset.cases], axis=0).round(4)


def resampled_shapes(dataset: Dataset, spacing_mm: np.ndarray) -> np.ndarray:
    """(cases, 3) sizes in voxels of `spacing_mm`."""
    sizes_mm = [np.multiply(case.shape, case.spacing_mm) for case in dataset.cases]
    return np.maximum(np.round(sizes_mm / spacing_mm), 1).astype(int)


def default_augmentation(dataset: Dataset, any_angle: bool) -> Augmentation:
    """An acquired plane may lie at any angle; a volume in anatomical order only tilts a little."""
    z, y, x = dataset.mirror_axes
    free = any_angle and y and x
    return Augmentation(
        share=0.9 if any_angle else 0.3,
        rotation_degrees=180 if free else 15,
        scale=(0.8, 1.25) if any_angle else (0.9, 1.1),
        mirror=(any_angle and z, any_angle and y, x),
        intensity=True,
    )
