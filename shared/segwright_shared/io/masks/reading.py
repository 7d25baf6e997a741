"""A user's mask, in any format, with the names that it carries."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import enclosing, padded_like
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.alignment import as_phases
from segwright_shared.io.contents import Contents, is_dicom
from segwright_shared.io.folders import is_folder
from segwright_shared.io.masks.mask import Mask, Part, distinct_names, flattened
from segwright_shared.io.members import HEAD_BYTES, ZIP_MAGICS, Member, Members, files_of
from segwright_shared.io.nrrd import is_slicers
from segwright_shared.io.readers import has_image_suffix, image_stem, read_image, read_member
from segwright_shared.io.voxels import header_file
from segwright_shared.labels import HIGHEST_VALUE
from segwright_shared.metrics.masks import label_values, whole_labels
from segwright_shared.vocabulary.names import name_key

# The SOP classes of a SEG, a label map SEG and an RT structure set.
DRAWING_CLASSES = tuple(b"1.2.840.10008.5.1.4.1.1." + end for end in (b"66.4", b"66.7", b"481.3"))
DICOMDIR_CLASS = b"1.2.840.10008.1.3.10"


def read_mask(path: Path, image: Volume | None = None) -> Mask:
    """A label map, a SEG or an RTSTRUCT; or a folder or zip of those, or of one mask a structure.

    It comes on the grid of `image`, or else on its own. Where `image` is a DICOM cine, a SEG or
    RTSTRUCT gives every phase, and those that it is not drawn on are empty.
    """
    if is_label_map(path):
        return as_mask(read_image(path), image, str(path))
    with ExitStack() as archives:
        contents = Contents.of([path], Members(archives))
        if contents.dicom and contents.dicom.drawings:
            from segwright_shared.io.masks.dicom import mask_of

            if not contents.dicom.frames and any(has_image_suffix(x.name) for x in files_of(path)):
                raise InputError(f"{path} holds masks as DICOM and as images. Give one of them.")
            try:
                return mask_of(contents.dicom, image)
            except InputError as error:
                raise type(error)(f"{path} cannot be read as a mask: {error}.") from None
        if not contents.images:
            raise InputError(f"{path} is DICOM, but holds no SEG or RTSTRUCT.")
        if len(contents.images) == 1:
            return as_mask(read_member(contents.images[0]), image, str(path))
        names = distinct_names(dict(enumerate((image_stem(x.name) for x in contents.images), 1)))
        files = zip(names.values(), contents.images, strict=True)
        return merged({name: partial(_read_member, file) for name, file in files}, image)


def read_masks(first: Path, second: Path) -> tuple[Mask, Mask]:
    """Two masks on one grid, which is the second's unless only the first has that of the image."""
    masks = {path: read_mask(path) for path in (second, first) if is_label_map(path)}
    if len(masks) == 2 and all(is_slicers(x.name) for x in masks):
        # Slicer may crop each to its own labels.
        grid = enclosing(list(masks.values()))
    elif masks:
        grid = max(masks.values(), key=lambda mask: math.prod(mask.shape))
    else:
        grid = _common_grid([second, first])
    try:
        a, b = (
            _on_grid(masks[path], grid) if path in masks else read_mask(path, grid)
            for path in (first, second)
        )
    except InputError as error:
        raise InputError(f"{first} does not match {second}: {str(error).rstrip('.')}.") from None
    return a, b


def _common_grid(drawings: Sequence[Path]) -> Volume:
    """That of a SEG before that of an RTSTRUCT, since contours can be drawn on any."""

    def has_contours(path: Path) -> bool:
        return not is_folder(path) and DRAWING_CLASSES[-1] in Member.at(path, path.name).read(1024)

    return enclosing([read_mask(path) for path in sorted(drawings, key=has_contours)])


def merged(readers: Mapping[str, Callable[[Volume | None], Mask]], image: Volume | None) -> Mask:
    """One mask of a binary one for each structure. Each reader is given the grid."""
    grid = image or max((read(None) for read in readers.values()), key=lambda x: x.data.size)

    def parts() -> Iterator[Part]:
        for name, read in readers.items():
            mask = read(grid)
            if len(values := label_values(mask.data)) > 1 or mask.is_cine:
                fault = "has four axes" if mask.is_cine else f"holds {len(values)} labels"
                raise InputError(
                    f"There are several masks, so each should be of one structure, but that of "
                    f"{name} {fault}. Keep one mask, or one for each structure."
                )
            yield name, np.nonzero(mask.data)

    return flattened(grid, {name: value for value, name in enumerate(readers, 1)}, parts())


def read_phases(paths: Sequence[Path], image: Volume | None = None) -> Mask:
    """One mask of one file, or of several that are each of some phases."""
    if image is None and len(paths) > 1 and not any(map(is_label_map, paths)):
        image = _common_grid(paths)
    masks = [(path.name, read_mask(path, image)) for path in paths]
    first = masks[0][1]
    if len(masks) == 1:
        return first
    if not all(mask.structures for _, mask in masks):
        return Mask.of(as_phases([*masks]), {})
    grid = enclosing([mask for _, mask in masks])
    names: dict[str, str] = {}
    for name in (name for _, mask in masks for name in mask.structures):
        names.setdefault(name_key(name), name)
    phases = len(first.phases) if first.is_cine else len(masks)

    def parts() -> Iterator[Part]:
        for phase, (shown, mask) in enumerate(masks):
            data = as_mask(mask, grid, shown).data
            if len(mask.phases) != len(first.phases):
                raise InputError(f"{shown} and {masks[0][0]} differ in their number of phases.")
            for name, values in mask.structures.items():
                yield names[name_key(name)], (*np.nonzero(np.isin(data, values)), phase)[:4]

    own = {name: x[0] for name, x in first.structures.items() if len(x) == 1}
    return flattened(grid, {name: own.get(name, 0) for name in names.values()}, parts(), phases)


def is_mask_file(path: Path) -> bool:
    """Whether a file could be a mask: by its name, or as a SEG or RTSTRUCT, by its content."""
    if has_image_suffix(path.name):
        return True
    head = Member.at(path, path.name).read(1024)
    return (
        is_dicom(head)
        and any(uid in head for uid in DRAWING_CLASSES)
        and DICOMDIR_CLASS not in head
    )


def is_label_map(path: Path) -> bool:
    """Whether it is one file of voxels, and not DICOM or a folder."""
    if is_folder(path):
        return False
    head = (member := Member.at(path, str(path))).read(HEAD_BYTES)
    return bool(header_file(member)) or not (is_dicom(head) or head.startswith(ZIP_MAGICS))


def _read_member(member: Member, image: Volume | None) -> Mask:
    return as_mask(read_member(member), image, member.shown)


def as_mask(volume: Volume, image: Volume | None, name: str) -> Mask:
    """In whole numbers. If it names some of its values, all get a name."""
    volume = whole_labels(volume, name)
    structures = dict(volume.structures) if isinstance(volume, Mask) else {}
    if structures:
        unnamed = set(label_values(volume.data).tolist()).difference(*structures.values())
        structures |= {f"label_{value}": (value,) for value in sorted(unnamed)}
    mask = Mask.of(volume, structures if volume.data.max() <= HIGHEST_VALUE else {})
    try:
        return _on_grid(mask, image) if image else mask
    except InputError as error:
        raise InputError(f"{name} does not match its image: {error}.") from None


def _on_grid(mask: Mask, grid: Volume) -> Mask:
    return Mask.of(padded_like(mask, grid), mask.structures)
