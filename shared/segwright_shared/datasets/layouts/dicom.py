"""DICOM studies with their SEGs or RTSTRUCTs: a case for each volume or phase that has one."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from segwright_shared.channels import Channel
from segwright_shared.datasets.layouts.files import Files
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset, listed
from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import onto_grid
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.alignment import aligned
from segwright_shared.io.contents import Contents
from segwright_shared.io.dicom.catalogue import Catalogue
from segwright_shared.io.dicom.grouping import grouped
from segwright_shared.io.dicom.rules import contrast_of
from segwright_shared.io.dicom.stack import Stack
from segwright_shared.io.dicom.volume import read_stack
from segwright_shared.io.masks.dicom import frame_index, read_drawing
from segwright_shared.io.masks.drawing import Drawing, StackPhase, drawn, latest
from segwright_shared.io.masks.mask import Mask
from segwright_shared.io.masks.seg import Seg
from segwright_shared.io.members import Members

COMPANIONS = ("FLAIR", "T1", "T1c", "T2")


def find_dataset(files: Files) -> RawDataset | None:
    # The cases are read later, so zips stay open for as long as the source is kept.
    catalogue = Contents.found_in(files.root, Members(ExitStack(), is_limited=False)).dicom
    if not (catalogue and catalogue.drawings and (catalogue.frames or not files.images)):
        return None
    stacks, found, faults = _targets(catalogue)
    used = {}
    for target, drawings in found.items():
        try:
            used[target] = latest(drawings)
        except InputError as error:
            faults.append(str(error))
    if not used:
        heading = f"{files.root} has no SEG or RTSTRUCT that can be used:"
        raise InputError("\n  ".join([heading, *faults]))
    channels, companions = _channels([target.stack for target in used], stacks)
    cases, replaced = [], []
    for number, targets in enumerate(grouped(sorted(used, key=_order), _patient), 1):
        patient = f"patient-{number:03}"
        for count, target in enumerate(targets, 1):
            own = [target.stack, *companions[target.stack]]
            images = tuple(f"series {stack.number} ({stack.summary})" for stack in own)
            masks = tuple(each.member.shown for each in used[target])
            read = partial(_read, target, own[1:], used[target])
            cases.append(RawCase(f"{patient}-{count}", patient, read, images=images, masks=masks))
            replaced += [cases[-1].id] * (len({x.uid for x in found[target]}) > len(masks))
    kinds = " and ".join(
        sorted({each.kind for drawings in used.values() for each in drawings})[::-1]
    )
    studies = {stack.series[0].study_uid for stack in stacks}
    bare = len(studies - {target.stack.series[0].study_uid for target in found})
    notes = [
        *[f"Only the newest drawing was used for {listed(replaced)}."] * bool(replaced),
        *[f"{bare} of {len(studies)} studies have no mask, and were left out."] * bool(bare),
    ]
    return RawDataset(f"DICOM with {kinds}", channels, [], cases, faults, notes=notes)


def _targets(
    catalogue: Catalogue,
) -> tuple[list[Stack], dict[StackPhase, list[Drawing]], list[str]]:
    """Every stack, the drawings of each volume, and the faults."""
    drawings, found = [], defaultdict(list)
    faults = [f"{catalogue.unreadable} x a damaged DICOM file"] * bool(catalogue.unreadable)
    for member, modality in catalogue.drawings:
        try:
            drawings.append(_in_lower_case(read_drawing(member, modality)))
        except InputError as error:
            faults.append(str(error))
    index = frame_index(catalogue, drawings)
    for drawing in (each for each in drawings if each.names):
        try:
            target = index.target_of(drawing)
        except InputError as error:
            faults.append(str(error))
        else:
            found[target].append(drawing)
    return list(index.stacks), found, faults


def _in_lower_case(drawing: Drawing) -> Drawing:
    """An RTSTRUCT's names stay as they are, since a planning system matches them to the letter."""
    names = {number: "_".join(name.casefold().split()) for number, name in drawing.names.items()}
    return replace(drawing, names=names) if isinstance(drawing, Seg) else drawing


def _channels(
    labelled: list[Stack], stacks: list[Stack]
) -> tuple[list[Channel], dict[Stack, list[Stack]]]:
    """The labelled series, then each other MR contrast that every study has exactly once."""
    modalities = {stack.series[0].modality for stack in labelled}
    if len(modalities) > 1:
        raise InputError(
            f"The masks are drawn on {' and '.join(sorted(modalities))}. Use one kind."
        )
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
    target: StackPhase, companions: list[Stack], drawings: list[Drawing]
) -> tuple[list[Volume], Volume]:
    images = [read_stack(*target), *map(read_stack, companions)]
    study = aligned([(f"series {image.stack.number}", image) for image in images])
    mask = drawn([drawings], images[0])
    return study.channels, Mask.of(
        onto_grid(mask, study.channels[0], nearest=True), mask.structures
    )


def _order(target: StackPhase) -> tuple[str, int]:
    return target.stack.series[0].uid, target.phase


def _patient(target: StackPhase) -> str:
    series = target.stack.series[0]
    return series.patient[0] or series.patient[1] or series.study_uid
