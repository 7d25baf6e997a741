"""`dataset add`: check every case, then store them all or none."""

import hashlib
import os
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from segwright_shared.atomic import staged
from segwright_shared.datasets.checks import checked_case
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.datasets.fingerprint import (
    CaseFingerprint,
    fingerprint,
)
from segwright_shared.datasets.labels_file import with_labels_file
from segwright_shared.datasets.layouts.files import Files
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.datasets.layouts.table import find_raw_dataset
from segwright_shared.datasets.meanings import inferred
from segwright_shared.datasets.patients import with_patients
from segwright_shared.datasets.pooling import pooled
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import InputError
from segwright_shared.geometry.orientation import has_thick_slices
from segwright_shared.workspace.paths import CASES, DATASET, case_file

MAX_READERS = 8


def add_dataset(
    datasets: DatasetRegistry, name: str, *paths: Path, labels_file: Path | None = None
) -> Dataset:
    """Adding the same scans under the same name again changes nothing."""
    folder = datasets.folder(name)
    sources = {path: _described(path, labels_file) for path in paths}
    raw = pooled(sources) if len(sources) > 1 else sources[paths[0]]
    path = " with ".join(map(str, sources))
    if folder.exists():
        given, stored = _check_all(name, raw, path, None), datasets.get(name)
        if given.digest != stored.digest:
            raise InputError(f"Dataset {name} already holds other scans. Choose another name.")
        if labels_file and (given.labels, given.channels) != (stored.labels, stored.channels):
            raise InputError(f"Dataset {name} describes its labels otherwise. Choose another name.")
        return stored
    with staged(folder) as draft:
        (draft / CASES).mkdir(parents=True)
        dataset = _check_all(name, raw, path, draft)
        dataset.write(draft / DATASET)
    return dataset


def _described(path: Path, labels_file: Path | None) -> RawDataset:
    raw, files = find_raw_dataset(path), Files(path)
    for table in files.named("patients.csv")[:1]:
        raw = with_patients(raw, table)
    raw = _with_licence(raw, files)
    return with_labels_file(raw, labels_file) if labels_file else raw


def _with_licence(raw: RawDataset, files: Files) -> RawDataset:
    """Where the layout gives no terms, the opening of a licence file at the top stands for them."""
    for path in files.paths if not raw.terms else ():
        if path.parent == files.root and path.stem.casefold() in ("licence", "license"):
            text = textwrap.shorten(path.read_text("utf-8-sig", "replace"), 300, placeholder=" ...")
            return replace(raw, terms=f"Dataset's licence: {text}")
    return raw


def _check_all(name: str, raw: RawDataset, path: str, folder: Path | None) -> Dataset:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_READERS)) as pool:
        checked = list(pool.map(partial(_take_case, raw, folder), raw.cases))
    fingerprints = [each for each in checked if isinstance(each, CaseFingerprint)]
    faults = raw.faults + [each for each in checked if isinstance(each, str)]
    counts = Counter(case.id for case in raw.cases)
    faults += [f"{case}: {n} cases have this name" for case, n in counts.items() if n > 1]
    patients = _joined_patients(raw, fingerprints)
    if not faults and len(set(patients)) < 2:
        faults.append("it takes at least two patients, one to train on and one to score")
    if not faults and not any(s.labelled_ml for s in fingerprints):
        faults.append("every mask is empty")
    if faults:
        raise InputError("\n  ".join([f"{path} cannot be used as a dataset:", *faults]))
    spacings_mm = [np.sort(each.grid.spacing_mm) for each in fingerprints]
    thick_slices = has_thick_slices(np.median(spacings_mm, axis=0))
    cases = [
        each.case(thick_slices, patient).replace(source=case.source)
        for each, patient, case in zip(fingerprints, patients, raw.cases, strict=True)
    ]
    content = (raw.channels, raw.labels, cases, [s.mask_digest for s in fingerprints])
    fields = {
        "name": name,
        "layout": raw.layout,
        "digest": hashlib.sha256(repr(content).encode()).hexdigest()[:16],
        "cases": cases,
        "thick_slices": thick_slices,
        "terms": raw.terms,
    }
    return Dataset.model_validate(
        fields | inferred(raw.channels, raw.labels, fingerprints, thick_slices)
    )


def _take_case(raw: RawDataset, folder: Path | None, case: RawCase) -> CaseFingerprint | str:
    """Store a case and take its fingerprint, or say what is wrong with it."""
    try:
        images, mask = checked_case(raw, case)
    except InputError as error:
        return f"{case.id}: {error}"
    if folder:
        np.savez(folder / case_file(case.id), images=images, mask=mask.data, affine=mask.affine)
    return fingerprint(case.id, images, mask, raw.channels)


def _joined_patients(raw: RawDataset, fingerprints: list[CaseFingerprint]) -> list[str]:
    """Each case's patient. Patients who share an image are merged, to keep it in one split."""
    named = {case.id: case.patient for case in raw.cases}
    patients = [named[s.id] for s in fingerprints]
    first_with: dict[str, int] = {}
    for index, s in enumerate(fingerprints):
        same, other = patients[first_with.setdefault(s.digest, index)], patients[index]
        if same != other:
            patients = [same if patient == other else patient for patient in patients]
    return patients
