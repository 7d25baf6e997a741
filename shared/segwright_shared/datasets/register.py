"""`dataset add`: check every case, then store them all or none."""

import hashlib
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from segwright_shared.datasets.checks import checked_case
from segwright_shared.datasets.files import Files
from segwright_shared.datasets.layouts import find_source
from segwright_shared.datasets.patients import with_patients
from segwright_shared.datasets.source import Source, SourceCase
from segwright_shared.datasets.store import RECORD, Dataset, Datasets, case_file
from segwright_shared.datasets.survey import (
    Survey,
    has_twins,
    mostly_thick_slices,
    survey,
    with_intensities,
)
from segwright_shared.errors import InputError
from segwright_shared.records import staged

MAX_READERS = 8


def add_dataset(datasets: Datasets, name: str, path: Path) -> Dataset:
    """Adding the same scans under the same name again changes nothing."""
    folder = datasets.folder(name)
    source = find_source(path)
    for table in Files(path).named("patients.csv")[:1]:
        source = with_patients(source, table)
    if folder.exists():
        if _survey_all(name, source, path, None).digest != datasets.get(name).digest:
            raise InputError(f"Dataset {name} already holds other scans. Choose another name.")
        return datasets.get(name)
    with staged(folder) as draft:
        (draft / "cases").mkdir(parents=True)
        dataset = _survey_all(name, source, path, draft)
        dataset.write(draft / RECORD)
    return dataset


def _survey_all(name: str, source: Source, path: Path, folder: Path | None) -> Dataset:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_READERS)) as pool:
        outcomes = list(pool.map(partial(_take_case, source, folder), source.cases))
    surveys = [outcome for outcome in outcomes if isinstance(outcome, Survey)]
    faults = source.faults + [outcome for outcome in outcomes if isinstance(outcome, str)]
    counts = Counter(case.id for case in source.cases)
    faults += [f"{case}: {n} cases have this name" for case, n in counts.items() if n > 1]
    patients = _joined_patients(surveys)
    if not faults and len(set(patients)) < 2:
        faults.append("it takes at least two patients, one to train on and one to score")
    if not faults and not any(s.labelled_ml for s in surveys):
        faults.append("every mask is empty")
    if faults:
        raise InputError("\n  ".join([f"{path} cannot be used as a dataset:", *faults]))
    thick_slices = mostly_thick_slices(surveys)
    cases = [s.case(thick_slices, patient) for s, patient in zip(surveys, patients, strict=True)]
    content = (source.channels, source.labels, cases, [s.mask_digest for s in surveys])
    return Dataset(
        name=name,
        layout=source.layout,
        digest=hashlib.sha256(repr(content).encode()).hexdigest()[:16],
        channels=tuple(with_intensities(source.channels, surveys)),
        labels=tuple(source.labels),
        cases=tuple(cases),
        thick_slices=thick_slices,
        sided=has_twins(source.labels, surveys),
        counts_lesions=source.counts_lesions,
        terms=source.terms,
    )


def _take_case(source: Source, folder: Path | None, case: SourceCase) -> Survey | str:
    """Store a case and survey it, or say what is wrong with it."""
    try:
        images, mask = checked_case(source, case)
    except InputError as error:
        return f"{case.id}: {error}"
    if folder:
        np.savez(folder / case_file(case.id), images=images, mask=mask.data, affine=mask.affine)
    return survey(case.id, case.patient, images, mask)


def _joined_patients(surveys: list[Survey]) -> list[str]:
    """Each case's patient. Two who share an image are one, or it would be trained on and scored."""
    patients = [s.patient for s in surveys]
    first_with: dict[str, int] = {}
    for index, s in enumerate(surveys):
        same, other = patients[first_with.setdefault(s.digest, index)], patients[index]
        if same != other:
            patients = [same if patient == other else patient for patient in patients]
    return patients
