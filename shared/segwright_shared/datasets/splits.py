"""Which patients are trained on, which guide the choices, and which are scored."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from segwright_shared.datasets.dataset import Case, Dataset
from segwright_shared.errors import InputError

FOLDS = 5
ENOUGH_FOR_A_TEST = 10
VALIDATION_STRIDE = 8
LEAST_STRATUM = 4
"""A label that fewer training patients have cannot spare one for validation."""


class Split(NamedTuple):
    training: list[Case]
    validation: list[Case]
    test: list[Case]


class Patient(NamedTuple):
    """`rarest` is its label that the fewest patients have, unless every patient has all of its."""

    cases: list[Case]
    rarest: int | None


def split(dataset: Dataset, fold: int, stratified: bool = True) -> Split:
    """Hold one of five folds out for the test, and an eighth of the rest for validation.

    Patients are dealt to the folds by their rarest label, their source and their labelled volume,
    so that each fold gets its share of each. With few patients the fold is the validation set, and
    there is no test.
    """
    patients = _patients(dataset, stratified)
    count = fold_count(dataset)
    if fold >= count:
        raise InputError(f"Dataset {dataset.name} has folds 0 to {count - 1}, not {fold}.")
    held = _dealt(patients, count)[fold]
    rest = _without(patients, held)
    validation, test = (
        (_validation(rest), held) if len(patients) >= ENOUGH_FOR_A_TEST else (held, [])
    )
    parts = _without(rest, validation), validation, test
    return Split(*([case for patient in part for case in patient.cases] for part in parts))


def fold_count(dataset: Dataset) -> int:
    return min(FOLDS, len(dataset.patients))


def spread[T](items: Sequence[T], count: int) -> list[T]:
    """At most `count` of them, evenly from the first to the last."""
    count = min(max(count, 0), len(items))
    return [items[int((n + 0.5) * len(items) / count)] for n in range(count)]


def _patients(dataset: Dataset, stratified: bool) -> list[Patient]:
    """Those with the rarest labels first; then by source, from the least labelled volume up."""
    by_name = defaultdict(list)
    for case in dataset.cases:
        by_name[case.patient].append(case)
    labels = [label for label in dataset.labels if stratified and not label.ignored]
    owned = [
        {x.value for x in labels if any(c.has(x) for c in cases)} for cases in by_name.values()
    ]
    counts = Counter(value for values in owned for value in values)
    rare = sorted((v for v in counts if counts[v] < len(owned)), key=lambda v: (counts[v], v))
    patients = [
        Patient(cases, next((value for value in rare if value in values), None))
        for cases, values in zip(by_name.values(), owned, strict=True)
    ]
    strata = [*rare, None]

    def order(patient: Patient) -> tuple[int, str, float]:
        cases, rarest = patient
        return strata.index(rarest), cases[0].source, max(case.labelled_ml for case in cases)

    return sorted(patients, key=order)


def _dealt(patients: list[Patient], count: int) -> list[list[Patient]]:
    """Fold 0, the default, scores every rare label that it can leave another patient to learn."""
    folds: list[list[Patient]] = [[] for _ in range(count)]
    most = math.ceil(len(patients) / count)
    # The smallest patient goes to a middle fold, so that fold 0 gets neither extreme.
    turns = [folds[(n - count // 2) % count] for n in range(count)]
    for rarest, group in groupby(patients, lambda patient: patient.rarest):
        stratum = list(group)
        order = sorted(turns, key=len)
        if rarest is not None:
            is_alone = len(stratum) == 1
            order.sort(key=lambda fold: (fold is folds[0]) == is_alone)
        for place, patient in enumerate(stratum):
            rotated = order[place % count :] + order[: place % count]
            next(fold for fold in rotated if len(fold) < most).append(patient)
    return folds


def _validation(patients: list[Patient]) -> list[Patient]:
    strata = (list(group) for _, group in groupby(patients, lambda patient: patient.rarest))
    chosen = [
        patient
        for stratum in strata
        if len(stratum) >= LEAST_STRATUM
        for patient in stratum[min(VALIDATION_STRIDE, len(stratum)) // 2 :: VALIDATION_STRIDE]
    ]
    return chosen or patients[-1:]


def _without(patients: list[Patient], others: list[Patient]) -> list[Patient]:
    names = {patient.cases[0].patient for patient in others}
    return [patient for patient in patients if patient.cases[0].patient not in names]
