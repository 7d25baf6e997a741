"""`dataset add`: check every case, then store them all or none."""

import hashlib
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from segwright_shared.atomic import staged
from segwright_shared.datasets.checks import checked_case
from segwright_shared.datasets.fingerprint import (
    CaseFingerprint,
    fingerprint,
    has_mirror_pair,
    mostly_thick_slices,
    with_intensities,
)
from segwright_shared.datasets.layouts.files import Files
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.datasets.layouts.table import find_raw_dataset
from segwright_shared.datasets.patients import with_patients
from segwright_shared.datasets.registry import Dataset, DatasetRegistry
from segwright_shared.errors import InputError
from segwright_shared.vocabulary.names import structure_named
from segwright_shared.workspace.paths import CASES, DATASET, case_file

MAX_READERS = 8


def add_dataset(datasets: DatasetRegistry, name: str, path: Path) -> Dataset:
    """Adding the same scans under the same name again changes nothing."""
    folder = datasets.folder(name)
    raw = find_raw_dataset(path)
    for table in Files(path).named("patients.csv")[:1]:
        raw = with_patients(raw, table)
    if folder.exists():
        if _check_all(name, raw, path, None).digest != datasets.get(name).digest:
            raise InputError(f"Dataset {name} already holds other scans. Choose another name.")
        return datasets.get(name)
    with staged(folder) as draft:
        (draft / CASES).mkdir(parents=True)
        dataset = _check_all(name, raw, path, draft)
        dataset.write(draft / DATASET)
    return dataset


def _check_all(name: str, raw: RawDataset, path: Path, folder: Path | None) -> Dataset:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_READERS)) as pool:
        checked = list(pool.map(partial(_take_case, raw, folder), raw.cases))
    fingerprints = [each for each in checked if isinstance(each, CaseFingerprint)]
    faults = raw.faults + [each for each in checked if isinstance(each, str)]
    counts = Counter(case.id for case in raw.cases)
    faults += [f"{case}: {n} cases have this name" for case, n in counts.items() if n > 1]
    patients = _joined_patients(fingerprints)
    if not faults and len(set(patients)) < 2:
        faults.append("it takes at least two patients, one to train on and one to score")
    if not faults and not any(s.labelled_ml for s in fingerprints):
        faults.append("every mask is empty")
    if faults:
        raise InputError("\n  ".join([f"{path} cannot be used as a dataset:", *faults]))
    thick_slices = mostly_thick_slices(fingerprints)
    cases = [
        s.case(thick_slices, patient) for s, patient in zip(fingerprints, patients, strict=True)
    ]
    content = (raw.channels, raw.labels, cases, [s.mask_digest for s in fingerprints])
    return Dataset(
        name=name,
        layout=raw.layout,
        digest=hashlib.sha256(repr(content).encode()).hexdigest()[:16],
        channels=tuple(with_intensities(raw.channels, fingerprints)),
        labels=tuple(x.replace(structure=structure_named(x.name)) for x in raw.labels),
        cases=tuple(cases),
        thick_slices=thick_slices,
        sided=has_mirror_pair(raw.labels, fingerprints),
        terms=raw.terms,
    )


def _take_case(raw: RawDataset, folder: Path | None, case: RawCase) -> CaseFingerprint | str:
    """Store a case and take its fingerprint, or say what is wrong with it."""
    try:
        images, mask = checked_case(raw, case)
    except InputError as error:
        return f"{case.id}: {error}"
    if folder:
        np.savez(folder / case_file(case.id), images=images, mask=mask.data, affine=mask.affine)
    return fingerprint(case.id, case.patient, images, mask)


def _joined_patients(fingerprints: list[CaseFingerprint]) -> list[str]:
    """Each case's patient. Patients who share an image are merged, to keep it in one split."""
    patients = [s.patient for s in fingerprints]
    first_with: dict[str, int] = {}
    for index, s in enumerate(fingerprints):
        same, other = patients[first_with.setdefault(s.digest, index)], patients[index]
        if same != other:
            patients = [same if patient == other else patient for patient in patients]
    return patients
