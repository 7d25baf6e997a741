"""`dataset add`: check every case, then store them all or none."""

import hashlib
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segwright_shared.atomic import staged
from segwright_shared.datasets.checks import checked_cases
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.datasets.fingerprint import CaseFingerprint, digest, fingerprint
from segwright_shared.datasets.labels_file import LabelsFile
from segwright_shared.datasets.layouts.files import Files
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset, for_each, listed
from segwright_shared.datasets.layouts.table import find_raw_dataset
from segwright_shared.datasets.meanings import inferred
from segwright_shared.datasets.partial import undrawn_in
from segwright_shared.datasets.patients import with_patients
from segwright_shared.datasets.pooling import pooled
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import InputError
from segwright_shared.geometry.orientation import has_thick_slices
from segwright_shared.labels import IGNORE
from segwright_shared.workspace.paths import CASES, DATASET, case_file


class TakenCase(NamedTuple):
    """A case of the folder, or one phase of it, as it was stored."""

    raw: RawCase
    fingerprint: CaseFingerprint
    unlabelled_share: float


def add_dataset(
    datasets: DatasetRegistry,
    name: str,
    *paths: Path,
    labels_file: Path | None = None,
    on_paired: Callable[[Sequence[RawCase]], None] | None = None,
) -> Dataset:
    """Adding the same scans under the same name again changes nothing."""
    datasets.folder(name)  # A bad name is refused before any scan is read.
    said = LabelsFile.read(labels_file) if labels_file else None
    sources = {path: _described(path, said) for path in paths}
    raw = pooled(sources) if len(sources) > 1 else sources[paths[0]]
    if on_paired and (paired := [case for case in raw.cases if case.masks]):
        on_paired(paired)
    return add_raw_dataset(datasets, name, raw, " with ".join(map(str, sources)), bool(labels_file))


def add_raw_dataset(
    datasets: DatasetRegistry, name: str, raw: RawDataset, path: str, is_described: bool = False
) -> Dataset:
    """`path` names it in messages. `is_described` says that a user has set its labels' meanings."""
    folder = datasets.folder(name)
    if folder.exists():
        given, stored = _check_all(name, raw, path, None), datasets.get(name)
        if given.digest != stored.digest:
            raise InputError(f"Dataset {name} already holds other scans. Choose another name.")
        if is_described and (given.labels, given.channels) != (stored.labels, stored.channels):
            raise InputError(f"Dataset {name} describes its labels otherwise. Choose another name.")
        return stored
    with staged(folder) as draft:
        (draft / CASES).mkdir(parents=True)
        dataset = _check_all(name, raw, path, draft)
        dataset.write(draft / DATASET)
    return dataset


def _described(path: Path, said: LabelsFile | None) -> RawDataset:
    raw, files = find_raw_dataset(path, said.structures if said else None), Files(path)
    for table in files.named("patients.csv")[:1]:
        raw = with_patients(raw, table)
    raw = _with_licence(raw, files)
    return _without_ignore(said.applied(raw) if said and raw.labels else raw)


def _without_ignore(raw: RawDataset) -> RawDataset:
    for label in raw.labels:
        if label.name.casefold() == IGNORE:
            cases = [replace(case, unlabelled=label.value) for case in raw.cases]
            return replace(raw, labels=[x for x in raw.labels if x is not label], cases=cases)
    return raw


def _with_licence(raw: RawDataset, files: Files) -> RawDataset:
    """Where the layout gives no terms, the opening of a licence file at the top stands for them."""
    for path in files.paths if not raw.terms else ():
        if path.parent == files.root and path.stem.casefold() in ("licence", "license"):
            text = textwrap.shorten(path.read_text("utf-8-sig", "replace"), 300, placeholder=" ...")
            return replace(raw, terms=f"Dataset's licence: {text}")
    return raw


def _check_all(name: str, raw: RawDataset, path: str, folder: Path | None) -> Dataset:
    checked = for_each(partial(_take_case, raw, folder), raw.cases)
    taken = [case for each in checked if isinstance(each, list) for case in each]
    fingerprints = [case.fingerprint for case in taken]
    faults = raw.faults + [each for each in checked if isinstance(each, str)]
    counts = Counter(case.id for case in raw.cases)
    faults += [f"{case}: {n} cases have this name" for case, n in counts.items() if n > 1]
    patients = _joined_patients([case.raw.patient for case in taken], fingerprints)
    if not faults and len(set(patients)) < 2:
        faults.append(_too_few(taken))
    if not faults and not any(s.labelled_ml for s in fingerprints):
        faults.append("every mask is empty")
    if faults:
        raise InputError("\n  ".join([f"{path} cannot be used as a dataset:", *faults]))
    spacings_mm = [np.sort(each.grid.spacing_mm) for each in fingerprints]
    thick_slices = has_thick_slices(np.median(spacings_mm, axis=0))
    meanings = inferred(raw.channels, raw.labels, fingerprints, thick_slices)
    unnamed = [case.raw.undrawn for case in taken]
    undrawn = {
        label.value: undrawn_in(given, label, fingerprints, unnamed)
        for given, label in zip(raw.labels, meanings["labels"], strict=True)
    }
    meanings["labels"] = [x.replace(partial=any(undrawn[x.value])) for x in meanings["labels"]]
    cases = [
        case.fingerprint.case(thick_slices, patients[n]).replace(
            source=case.raw.source,
            undrawn=[value for value, by_case in undrawn.items() if by_case[n]],
            unlabelled_share=case.unlabelled_share,
        )
        for n, case in enumerate(taken)
    ]
    content = (raw.channels, raw.labels, cases, [s.mask_digest for s in fingerprints])
    fields = {
        "name": name,
        "layout": raw.layout,
        "digest": hashlib.sha256(repr(content).encode()).hexdigest()[:16],
        "cases": cases,
        "thick_slices": thick_slices,
        "terms": raw.terms,
        "notes": raw.notes,
    }
    return Dataset.model_validate(fields | meanings)


def _too_few(taken: Sequence[TakenCase]) -> str:
    ids = listed([case.fingerprint.id for case in taken])
    if len(taken) < 2:
        cause = f"it has only the case {ids}" if taken else "it has no case"
    elif len({case.raw.patient for case in taken}) > 1:
        cause = f"{ids} share their images, and so count as one"
    else:
        cause = f"{ids} are all of one (a patients.csv can say otherwise)"
    return f"it takes at least two patients, one to train on and one to score, but {cause}"


def _take_case(raw: RawDataset, folder: Path | None, case: RawCase) -> list[TakenCase] | str:
    """Store a case and take its fingerprint, or say what is wrong with it."""
    taken = []
    try:
        for id, images, mask in checked_cases(raw, case):
            arrays: dict[str, Any] = {"images": images, "mask": mask.data, "affine": mask.affine}
            found, share = fingerprint(id, images, mask, raw.channels), 0.0
            if mask.unlabelled is not None:
                arrays["unlabelled"], share = mask.unlabelled, float(mask.unlabelled.mean())
                found = replace(found, mask_digest=found.mask_digest + digest(mask.unlabelled))
            if folder:
                np.savez(folder / case_file(id), **arrays)
            taken.append(TakenCase(case, found, share))
    except InputError as error:
        return f"{case.id}: {error}"
    return taken


def _joined_patients(patients: list[str], fingerprints: list[CaseFingerprint]) -> list[str]:
    """Patients who share an image are merged, to keep it in one split."""
    first_with: dict[str, int] = {}
    for index, s in enumerate(fingerprints):
        same, other = patients[first_with.setdefault(s.digest, index)], patients[index]
        if same != other:
            patients = [same if patient == other else patient for patient in patients]
    return patients
