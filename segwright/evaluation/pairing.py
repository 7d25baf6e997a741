"""Which predicted mask goes with which reference, in folders as people lay them out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import eq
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
KIND_FOLDER = re.compile(r"(scans|images?|labels?|masks?)(tr|ts)?")
LAST_WORD = re.compile(r"[-_. /][a-z][a-z0-9]*$")

Masks = list[tuple[Path, Path]]
"""Each mask's case, as a relative path, and its file or folder."""
Cases = dict[str, tuple[tuple[str, ...], Path]]
"""By name: the parts of each case's path in lower case, and its file."""


class Pair(NamedTuple):
    case: str
    prediction: Path
    reference: Path


class Pairing(NamedTuple):
    """`faults` say why a reference has no pair, by its case."""

    pairs: list[Pair]
    faults: dict[str, str]
    without_reference: list[str]


def pair_masks(predictions: Path, references: Path) -> Pairing:
    unread: dict[Path, InputError] = {}
    found, wanted = _masks(predictions, {}), _masks(references, unread)
    if not (predictions.is_dir() and references.is_dir()):
        ((_, prediction),) = _one(found, predictions, references)
        ((case, reference),) = _one(wanted, references, predictions)
        name = case.name or references.resolve().name
        return Pairing([Pair(name, prediction, reference)], {}, [])
    ours, theirs = _by_name(_by_folder(found, wanted)), _by_name(_by_folder(wanted, found))
    matches = next(filter(None, (_matches(x, theirs) for x in _shortened(ours))), {})
    faults = {str(path.relative_to(references)): str(error) for path, error in unread.items()}
    pairs = []
    for name, (_, file) in theirs.items():
        if name in matches:
            pairs.append(Pair(name or references.resolve().name, ours[matches[name]][1], file))
        else:
            faults[name] = f"{file} has no prediction in {predictions} that can be read."
    return Pairing(pairs, faults, [name for name in ours if name not in matches.values()])


def _matches(ours: Cases, theirs: Cases) -> dict[str, str]:
    """Each reference's prediction: the one whose path ends most like its own, if that is mutual.

    A name that several share, as two sites' patients may, needs one path to end in all the other.
    """
    by_end = defaultdict(list)
    for name, (parts, _) in ours.items():
        by_end[parts[-1]].append(name)
    rivals = Counter(parts[-1] for parts, _ in theirs.values())
    fits = {}
    for name, (parts, _) in theirs.items():
        is_alone = len(same := by_end[parts[-1]]) == rivals[parts[-1]] == 1
        equal = [x for x in same if ours[x][0] == parts]
        alike = [x for x in same if all(map(eq, ours[x][0][::-1], parts[::-1], strict=False))]
        fits[name] = same if is_alone else equal or alike
    claims = Counter(x for own in fits.values() for x in own)
    return {name: own[0] for name, own in fits.items() if len(own) == 1 == claims[own[0]]}


def _shortened(cases: Cases) -> Iterator[Cases]:
    """Results are named after their images, which may all end alike: `x/scan`, or `x_flair`."""
    yield cases
    paths = ["/".join(parts) for parts, _ in cases.values()]
    while all(ends := [LAST_WORD.search(path) for path in paths]):
        if len({end[0] for end in ends if end}) > 1:
            return
        paths = [LAST_WORD.sub("", path) for path in paths]
        shorter = zip(cases.items(), paths, strict=True)
        yield {name: (tuple(path.split("/")), file) for (name, (_, file)), path in shorter}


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
            folders[folder].append(file)
        else:
            alone.append((case, file))
    taken = {case for case, _ in alone}
    # The deepest, since the image may lie above its folder of masks.
    deepest = {
        case: max(files, key=lambda file: len(file.parts)).parent if files[1:] else files[0]
        for case, files in folders.items()
    }
    return sorted(alone + [(case, path) for case, path in deepest.items() if case not in taken])


def _masks(root: Path, unread: dict[Path, InputError]) -> Masks:
    """Images beside masks are left out."""
    if not is_folder(root):
        return [(Path(_stem(root)), root)]
    marked: Masks = []
    plain: Masks = []
    case_folders = set()
    is_cohort = (root / "review.html").exists()  # Its folders are named after those of the images.
    files = list(files_under(root, skip=r"\..*" if is_cohort else NOT_MASKS, unread=unread))
    for file in distinct(_mask_files(files)):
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
    if not masks and unread:
        raise next(iter(unread.values()))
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


def _by_name(masks: Masks) -> Cases:
    """A case goes by its own name, unless two share one."""
    by_path = len({case.name.casefold() for case, _ in masks}) < len(masks)
    named: Cases = {}
    files: dict[str, Path] = {}
    for case, file in masks:
        path = case.as_posix().removesuffix(FIRST_CHANNEL) * bool(case.name)
        name = path if by_path else path.rpartition("/")[2]
        if (other := files.setdefault(name.casefold(), file)) != file:
            raise InputError(f"{other} and {file} are masks of the same case. Remove one.")
        *folders, end = path.casefold().split("/")
        named[name] = (*(x for x in folders if not KIND_FOLDER.fullmatch(x)), end), file
    return named
