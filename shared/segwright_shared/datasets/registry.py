"""Registered datasets. Each holds its own copy of the scans, and never changes."""

from pathlib import Path

import numpy as np

from segwright_shared.atomic import remove
from segwright_shared.datasets.dataset import Case, Dataset
from segwright_shared.datasets.fingerprint import fingerprint
from segwright_shared.datasets.meanings import inferred
from segwright_shared.datasets.partial import Reference
from segwright_shared.errors import NotFoundError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.workspace.paths import DATASET, Workspace, case_file, checked_name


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

    def cache_folder(self, name: str) -> Path:
        return self.cache / "datasets" / checked_name(name)

    def folders(self, name: str) -> list[Path]:
        """Its own, and that of its preprocessed cases."""
        return [self.folder(name), self.cache_folder(name)]

    def delete(self, name: str) -> None:
        self._check_exists(name)
        for folder in filter(Path.exists, self.folders(name)):
            remove(folder)

    def _check_exists(self, name: str) -> None:
        if name not in (names := self.names()):
            raise NotFoundError(
                f"There is no dataset {name[:80]!r}. Datasets: {', '.join(names) or 'none'}. "
                "Register one with `segwright dataset add NAME PATH`."
            )

    def get(self, name: str) -> Dataset:
        self._check_exists(name)
        dataset = Dataset.read(self.folder(name) / DATASET)
        return dataset if dataset.cases[0].image_features else self._fingerprinted(dataset)

    def read_case(self, dataset: Dataset, case: Case) -> tuple[Study, Reference]:
        """A case's images and its mask, on their original grid."""
        with np.load(self.folder(dataset.name) / case_file(case.id)) as stored:
            affine = stored["affine"]
            study = Study([Volume(image, affine) for image in stored["images"]])
            gaps = stored["unlabelled"] if case.unlabelled_share else None
            return study, Reference(stored["mask"], affine, unlabelled=gaps, undrawn=case.undrawn)

    def _fingerprinted(self, dataset: Dataset) -> Dataset:
        """Format 1 stored no fingerprints. They are taken from its cases once, and cached."""
        cached = self.cache_folder(dataset.name) / f"{dataset.digest}.json"
        if not cached.exists():
            fingerprints, cases, thick_slices = [], [], dataset.thick_slices
            for case in dataset.cases:
                study, mask = self.read_case(dataset, case)
                images = np.stack([channel.data for channel in study.channels])
                fingerprints.append(fingerprint(case.id, images, mask, dataset.channels))
                cases.append(fingerprints[-1].case(thick_slices, case.patient))
            meanings = inferred(dataset.channels, dataset.labels, fingerprints, thick_slices)
            dataset.replace(cases=cases, **meanings).write(cached)
        return Dataset.read(cached)
