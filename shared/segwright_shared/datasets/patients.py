"""Which cases are of one patient, and which patients are trained on."""

import csv
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from segwright_shared.datasets.layouts.files import image_key
from segwright_shared.datasets.layouts.raw import RawDataset
from segwright_shared.errors import InputError


def with_patients(raw: RawDataset, table: Path) -> RawDataset:
    """Take each case's patient from a table with the columns `case` and `patient`."""
    patients = _read_table(table)
    faults = [
        f"{case.id}: {table.name} {'gives it several patients' if named else 'has no row for it'}"
        for case in raw.cases
        if len(named := patients[image_key(case.id)]) != 1
    ]
    cases = [
        replace(case, patient=min(patients[image_key(case.id)], default=case.id))
        for case in raw.cases
    ]
    return replace(raw, cases=cases, faults=raw.faults + faults)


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
                    patients[image_key(cells.get("case", ""))].add(patient)
            return patients
    raise InputError(f"{table} needs a header row with the columns 'case' and 'patient'.")
