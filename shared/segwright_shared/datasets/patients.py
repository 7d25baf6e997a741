"""Which cases are of one patient, and which patients are trained on."""

import csv
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from segwright_shared.datasets.files import scan_key
from segwright_shared.datasets.source import Source
from segwright_shared.datasets.store import Case, Dataset
from segwright_shared.errors import InputError

FOLDS = 5
ENOUGH_FOR_A_TEST = 10


class Split(NamedTuple):
    training: list[Case]
    validation: list[Case]
    test: list[Case]


def split(dataset: Dataset, fold: int) -> Split:
    """Hold one of five folds out for the test, and an eighth of the rest for validation.

    Patients are dealt to the folds by labelled volume, so that each gets large and small ones.
    With few patients the fold is the validation set, and there is no test.
    """
    by_patient = defaultdict(list)
    for case in dataset.cases:
        by_patient[case.patient].append(case)
    patients = sorted(by_patient.values(), key=lambda cases: max(c.labelled_ml for c in cases))
    folds = min(FOLDS, len(patients))
    if fold >= folds:
        raise InputError(f"Dataset {dataset.name} has folds 0 to {folds - 1}, not {fold}.")
    first = (fold + folds // 2) % folds
    held = patients[first::folds]
    rest = [patient for patient in patients if patient not in held]
    validation, test = (rest[4::8], held) if len(patients) >= ENOUGH_FOR_A_TEST else (held, [])
    training = [patient for patient in rest if patient not in validation]
    return Split(*([c for cases in part for c in cases] for part in (training, validation, test)))


def with_patients(source: Source, table: Path) -> Source:
    """Take each case's patient from a table with the columns `case` and `patient`."""
    patients = _read_table(table)
    faults = [
        f"{case.id}: {table.name} {'gives it several patients' if named else 'has no row for it'}"
        for case in source.cases
        if len(named := patients[scan_key(case.id)]) != 1
    ]
    cases = [
        replace(case, patient=min(patients[scan_key(case.id)], default=case.id))
        for case in source.cases
    ]
    return replace(source, cases=cases, faults=source.faults + faults)


def _read_table(table: Path) -> dict[str, set[str]]:
    try:
        lines = table.read_text(encoding="utf-8-sig").lower().splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{table} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    for start, line in enumerate(lines):
        delimiter = (re.findall(r"[,;\t|]", line) or [","])[0]
        rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        header = [name.strip() for name in next(rows)]
        if {"case", "patient"} <= set(header):
            patients = defaultdict(set)
            for row in rows:
                cells = dict(zip(header, map(str.strip, row), strict=False))
                if patient := unicodedata.normalize("NFKC", cells.get("patient", "")):
                    patients[scan_key(cells.get("case", ""))].add(patient)
            return patients
    raise InputError(f"{table} needs a header row with the columns 'case' and 'patient'.")
