"""Registered datasets. Each holds its own copy of the scans, and never changes."""

from pathlib import Path

import numpy as np

from segwright_shared.channels import Channel
from segwright_shared.errors import NotFoundError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.labels import Label
from segwright_shared.records import FrozenRecord, StoredRecord
from segwright_shared.workspace.paths import DATASET, Workspace, case_file, checked_name


class Case(FrozenRecord):
    """One labelled volume. Sizes are (z, y, x); `extent_mm` is that of the labels' box."""

    id: str
    patient: str
    digest: str
    shape: tuple[int, int, int]
    spacing_mm: tuple[float, float, float]
    extent_mm: tuple[float, float, float]
    labelled_ml: float


class Dataset(StoredRecord):
    """`sided` says that two labels differ only by side, so that mirroring would swap them."""

    name: str
    layout: str
    digest: str
    channels: tuple[Channel, ...]
    labels: tuple[Label, ...]
    cases: tuple[Case, ...]
    thick_slices: bool
    sided: bool
    terms: str | None = None


class DatasetRegistry:
    def __init__(self, workspace: Workspace) -> None:
        self.root = workspace.datasets
        self.cache = workspace.cache

    def folder(self, name: str) -> Path:
        return self.root / checked_name(name)

    def names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob(f"[!.]*/{DATASET}"))

    def all(self) -> list[Dataset]:
        return [self.get(name) for name in self.names()]

    def get(self, name: str) -> Dataset:
        if name not in (names := self.names()):
            raise NotFoundError(
                f"There is no dataset {name[:80]!r}. Datasets: {', '.join(names) or 'none'}. "
                "Register one with `segwright dataset add NAME PATH`."
            )
        return Dataset.read(self.folder(name) / DATASET)

    def read_case(self, dataset: Dataset, case: Case) -> tuple[Study, Volume]:
        """A case's images and its mask, on their original grid."""
        with np.load(self.folder(dataset.name) / case_file(case.id)) as stored:
            affine = stored["affine"]
            study = Study([Volume(image, affine) for image in stored["images"]])
            return study, Volume(stored["mask"], affine)
