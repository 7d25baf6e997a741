"""DICOM studies with their SEGs: a case for each volume, or phase of a cine, that has one."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from segwright_shared.channels import Channel
from segwright_shared.datasets.layouts.files import Files
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import onto_grid
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.alignment import aligned
from segwright_shared.io.contents import Contents
from segwright_shared.io.dicom.catalogue import Catalogue
from segwright_shared.io.dicom.grouping import find_stacks, grouped
from segwright_shared.io.dicom.joining import join_stacks
from segwright_shared.io.dicom.rules import contrast_of
from segwright_shared.io.dicom.stack import Stack
from segwright_shared.io.dicom.volume import read_stack
from segwright_shared.io.masks.seg import FrameIndex, Seg, StackPhase, latest, paint
from segwright_shared.io.members import Members
from segwright_shared.labels import Label

COMPANIONS = ("FLAIR", "T1", "T1c", "T2")


def find_dataset(files: Files) -> RawDataset | None:
    # The cases are read later, so zips stay open for as long as the source is kept.
    catalogue = Contents.found_in(files.root, Members(ExitStack(), is_limited=False)).dicom
    if not (catalogue and catalogue.segmentations):
        return None
    stacks = join_stacks(find_stacks(catalogue.frames))
    drawn, faults = _drawn(catalogue, FrameIndex(stacks))
    if not drawn:
        raise InputError("\n  ".join([f"{files.root} has no SEG that can be used:", *faults]))
    labels = _labels([seg for segs in drawn.values() for seg in segs])
    values = {label.name: label.value for label in labels}
    channels, companions = _channels([target.stack for target in drawn], stacks)
    cases = []
    for number, targets in enumerate(grouped(sorted(drawn, key=_order), _patient), 1):
        patient = f"patient-{number:03}"
        for count, target in enumerate(targets, 1):
            read = partial(_read, target, companions[target.stack], drawn[target], values)
            cases.append(RawCase(f"{patient}-{count}", patient, read))
    return RawDataset("DICOM with SEG", channels, labels, cases, faults)


def _drawn(
    catalogue: Catalogue, index: FrameIndex
) -> tuple[dict[StackPhase, list[Seg]], list[str]]:
    found, drawn = defaultdict(list), {}
    faults = [f"{catalogue.unreadable} x a damaged DICOM file"] * bool(catalogue.unreadable)
    for member in catalogue.segmentations:
        try:
            seg = Seg.read(member)
            found[index.target_of(seg)].append(seg)
        except InputError as error:
            faults.append(str(error))
    for target, segs in found.items():
        try:
            drawn[target] = latest(segs)
        except InputError as error:
            faults.append(str(error))
    return drawn, faults


def _labels(segs: list[Seg]) -> list[Label]:
    """Segments are matched by name, since a viewer may number them afresh."""
    fullest_first = sorted(segs, key=lambda seg: -len(seg.names))
    names = dict.fromkeys(
        seg.names[number] for seg in fullest_first for number in sorted(seg.names)
    )
    if len(names) > 255:
        raise InputError(f"The SEGs have {len(names)} segment names; the limit is 255.")
    return [Label(value=value, name=name) for value, name in enumerate(names, 1)]


def _channels(
    labelled: list[Stack], stacks: list[Stack]
) -> tuple[list[Channel], dict[Stack, list[Stack]]]:
    """The labelled series, then each other MR contrast that every study has exactly once."""
    modalities = {stack.series[0].modality for stack in labelled}
    if len(modalities) > 1:
        raise InputError(f"The SEGs are drawn on {' and '.join(sorted(modalities))}. Use one kind.")
    modality = min(modalities)
    kinds = {"cine" if stack.phases > 1 else contrast_of(stack) for stack in labelled}
    names = [(len(kinds) == 1 and kinds.pop()) or modality or "image"]
    by_kind = defaultdict(list)
    for stack in stacks:
        by_kind[stack.series[0].study_uid, contrast_of(stack)].append(stack)
    companions: dict[Stack, list[Stack]] = {stack: [] for stack in labelled}
    for name in COMPANIONS if names[0] in COMPANIONS else ():
        found = {stack: by_kind[stack.series[0].study_uid, name] for stack in companions}
        if name != names[0] and all(len(others) == 1 for others in found.values()):
            names.append(name)
            companions = {stack: companions[stack] + others for stack, others in found.items()}
    known = modality if modality in ("MR", "CT") else None
    return [Channel.model_validate({"name": n, "modality": known}) for n in names], companions


def _read(
    target: StackPhase, companions: list[Stack], segs: list[Seg], values: dict[str, int]
) -> tuple[list[Volume], Volume]:
    images = [read_stack(*target), *map(read_stack, companions)]
    study = aligned([(f"series {image.stack.number}", image) for image in images])
    grid = study.tilted or study.channels[0]
    mask = replace(grid, data=np.zeros(grid.shape, np.uint8))
    for seg in segs:
        paint(seg, mask, values)
    return study.channels, onto_grid(mask, study.channels[0], nearest=True)


def _order(target: StackPhase) -> tuple[str, int]:
    return target.stack.series[0].uid, target.phase


def _patient(target: StackPhase) -> str:
    series = target.stack.series[0]
    return series.patient[0] or series.patient[1] or series.study_uid
