"""Which patients are trained on, which guide the choices, and which are scored."""

from collections import defaultdict
from typing import NamedTuple

from segwright_shared.datasets.registry import Case, Dataset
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
