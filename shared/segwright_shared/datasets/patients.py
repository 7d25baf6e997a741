"""Which cases are of one patient, and which patients are trained on."""

import csv
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from segwright_shared.datasets.layouts.files import image_key
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.errors import InputError


def with_patients(raw: RawDataset, table: Path) -> RawDataset:
    """Take each case's patient from a table with the columns `case` and `patient`."""
    patients = read_patients(table)
    rows = {case: next(filter(None, map(patients.get, _names(case))), set()) for case in raw.cases}
    faults = [
        f"{case.id}: {table.name} {'gives it several patients' if named else 'has no row for it'}"
        for case, named in rows.items()
        if len(named) != 1
    ]
    cases = [replace(case, patient=min(named, default=case.id)) for case, named in rows.items()]
    return replace(raw, cases=cases, faults=raw.faults + faults)


def _names(case: RawCase) -> list[str]:
    """A row may name a case, or one of its files."""
    files = [*case.images, *case.masks]
    return [
        image_key(name) for name in (case.id, *files, *(Path(x).name for x in (case.id, *files)))
    ]


def read_patients(table: Path) -> dict[str, set[str]]:
    """By the `image_key` of each case."""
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
                    patients[image_key(cells.get("case", ""))].add(patient)
            return patients
    raise InputError(f"{table} needs a header row with the columns 'case' and 'patient'.")
