"""Which predicted mask goes with which reference, in folders as people lay them out."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from segwright_shared.errors import InputError
from segwright_shared.io.folders import distinct, files_under, is_folder
from segwright_shared.io.masks.reading import is_mask_file, read_mask
from segwright_shared.io.nrrd import is_slicers
from segwright_shared.io.readers import IMAGE_SUFFIXES, has_image_suffix, image_stem
from segwright_shared.vocabulary.names import name_key

# A name that says "mask": alone, as in x/wmh.nii.gz, or as an ending, as in x_gt.nii.gz.
MASK_WORDS = "gt|labels?|mask|pred(iction)?|ref(erence)?|result|rtstruct|seg(mentation)?|truth|wmh"
MASK_WORD = re.compile(rf"(?i)(^|[-_. ])({MASK_WORDS})$")
NOT_MASKS = r"(?i)\..*|images(Tr|Ts)?|.*_4d\..*"
FIRST_CHANNEL = "_0000"  # nnU-Net's name for an image, which its results' folder inherits.
LISTED = 8

Masks = list[tuple[Path, Path]]
"""Each mask's case, as a relative path, and its file or folder."""


class Pair(NamedTuple):
    case: str
    prediction: Path
    reference: Path


def pair_masks(predictions: Path, references: Path) -> tuple[list[Pair], list[str]]:
    """A pair for every reference, and the names of the predictions that have none.

    A reference with no prediction is refused, since leaving it out could raise the score.
    """
    sides = [_masks(predictions), _masks(references)]
    if not (predictions.is_dir() and references.is_dir()):
        sides = [_one(sides[0], predictions, references), _one(sides[1], references, predictions)]
        (_, prediction), (case, reference) = sides[0][0], sides[1][0]
        return [Pair(case.name or references.resolve().name, prediction, reference)], []
    sides = [_by_folder(sides[0], sides[1]), _by_folder(sides[1], sides[0])]
    # A case goes by its own name, unless two share one, as the patients of two sites may.
    by_path = any(len({case.name.casefold() for case, _ in side}) < len(side) for side in sides)
    found, wanted = (_by_name(side, by_path) for side in sides)
    if missing := [str(file) for key, (_, file) in wanted.items() if key not in found]:
        raise InputError(
            f"{len(missing)} of {len(wanted)} references have no prediction in {predictions}: "
            f"{', '.join(missing[:LISTED])}{', ...' * (len(missing) > LISTED)}. "
            "Segment those cases, or give a folder with only the references to score."
        )
    pairs = [
        Pair(name or references.resolve().name, found[key][1], file)
        for key, (name, file) in wanted.items()
    ]
    return pairs, [name for key, (name, _) in found.items() if key not in wanted]


def _one(masks: Masks, root: Path, other: Path) -> Masks:
    """Beside one file, a folder of several masks must hold the structures that the file names."""
    if len(masks) == 1:
        return masks
    named = set(map(name_key, read_mask(other).structures))
    if named.isdisjoint(name_key(_stem(file)) for _, file in masks):
        raise InputError("Give two files or two folders: one mask cannot match several.")
    return [(Path(), root)]


def _by_folder(masks: Masks, others: Masks) -> Masks:
    """A folder that is named as one of the other side's cases holds a mask for each structure."""
    cases = {case.name.removesuffix(FIRST_CHANNEL).casefold() for case, _ in others}
    alone, folders = [], defaultdict(list)
    for case, file in masks:
        folder = next((x for x in case.parents if x.name and x.name.casefold() in cases), None)
        if folder and case.name.casefold() not in cases:
            folders[folder].append(file.parent)
        else:
            alone.append((case, file))
    taken = {case for case, _ in alone}
    # The deepest, since the image may lie above its folder of masks.
    deepest = {case: max(x, key=lambda path: len(path.parts)) for case, x in folders.items()}
    return sorted(alone + [(case, path) for case, path in deepest.items() if case not in taken])


def _masks(root: Path) -> Masks:
    """Images beside masks are left out."""
    if not is_folder(root):
        return [(Path(_stem(root)), root)]
    marked: Masks = []
    plain: Masks = []
    case_folders = set()
    files = files_under(root, skip=NOT_MASKS)
    for file in distinct(_mask_files(list(files))):
        relative = file.relative_to(root)
        name, is_marked = MASK_WORD.subn("", _stem(file))
        (marked if is_marked or is_slicers(file.name) else plain).append(
            (relative.parent / name, file)
        )
        if not name:
            case_folders.add(relative.parent)
    cases = {case for case, _ in marked}
    masks = marked + [
        (case, file)
        for case, file in plain
        if case not in cases and case_folders.isdisjoint(case.parents)
    ]
    if not masks:
        raise InputError(f"{root} holds no masks: no {', '.join(IMAGE_SUFFIXES)}, SEG or RTSTRUCT.")
    return sorted(masks)


def _mask_files(files: list[Path]) -> list[Path]:
    """A SEG or RTSTRUCT counts only in a folder with no other mask, which a result's has."""
    maps = [file for file in files if has_image_suffix(file.name)]
    taken = {file.parent for file in maps}
    return maps + [file for file in files if file.parent not in taken and is_mask_file(file)]


def _stem(file: Path) -> str:
    return re.sub(r"(?i)\.dcm$", "", image_stem(file.name))


def _by_name(masks: Masks, by_path: bool) -> dict[str, tuple[str, Path]]:
    named: dict[str, tuple[str, Path]] = {}
    for case, file in masks:
        name = (case.as_posix() if by_path else case.name).removesuffix(FIRST_CHANNEL)
        if (key := name.casefold()) in named:
            raise InputError(f"{named[key][1]} and {file} are masks of the same case. Remove one.")
        named[key] = name, file
    return named
