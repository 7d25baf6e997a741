"""Images and masks with no description: in folders of their own, or in a folder for each case."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from segwright_shared.channels import Channel
from segwright_shared.datasets.layouts.description import channel_called
from segwright_shared.datasets.layouts.files import Files, with_channels
from segwright_shared.datasets.layouts.pairing import VERSION, Pairing, masks_by_name, pair
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset, listed
from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import padded_like
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.channel_matching import channels_named
from segwright_shared.io.contents import is_dicom
from segwright_shared.io.folders import distinct
from segwright_shared.io.inputs import read_volume
from segwright_shared.io.masks.mask import Mask
from segwright_shared.io.masks.reading import as_mask, is_mask_file, merged, read_mask
from segwright_shared.io.members import Member
from segwright_shared.io.readers import has_image_suffix
from segwright_shared.io.voxels import VOXEL_SUFFIXES
from segwright_shared.metrics.appearance import looks_like_ct
from segwright_shared.vocabulary.names import is_placeholder, name_key

MOST_CHANNELS = 8  # A longer fourth axis is time.
PROBED_CASES = 5
MOST_VALUES_OF_A_MASK = 32


def find_dataset(files: Files, channels: Sequence[Channel] = ()) -> RawDataset | None:
    """`channels` are those that a `dataset.json` gives."""
    sources = Sources(files)
    if not sources.paths:
        return None
    pairings, alone = pair(*sources.images_and_masks())
    faults = [
        f"{mask}: no image is named like this mask, or lies alone beside it" for mask in alone
    ]
    paired = [each for each in pairings if each.masks]
    unused = [image.path for each in pairings if not each.masks for _, image in each.images]
    if not paired:
        raise InputError(
            f"No mask in {files.root} could be paired with an image. Masks: {listed(alone)}. "
            f"Images: {listed(unused)}. Name each mask after its image, or give each case a folder."
        )
    names = _channel_names(paired, sources, channels)
    structures = Counter(name_key(name) for each in paired for name, _ in each.masks)
    usual = [name for name, count in structures.items() if count > 1 and not _is_vague(name)]
    is_by_structure = len(usual) > 1 or 2 * structures.total() > 3 * len(paired)
    cases = []
    for each in paired:
        if fault := next(_ambiguities(each, names, is_by_structure), None):
            faults.append(f"{each.id}: {fault}")
            continue
        by_channel = {name.casefold() if names else "": image.path for name, image in each.images}
        images = tuple(by_channel.pop(name.casefold()) for name in names or [""])
        unused += by_channel.values()
        masks = {name * is_by_structure: mask.path for name, mask in each.masks}
        read = partial(sources.read_case, images, masks)
        cases.append(RawCase(each.id, each.patient, read, images=images, masks=(*masks.values(),)))
    notes = [f"{len(unused)} image(s) have no mask, and were left out: {listed(unused)}."]
    tags = {name.casefold(): name for each in paired for name, _ in each.images}
    named = names or [*tags.values()] * (len(tags) == 1)
    return RawDataset(
        "plain folders",
        list(channels) or channels_seen(cases, named),
        [],
        cases,
        faults,
        notes=notes * bool(unused),
        foreground=paired[0].masks[0][0] * (len(structures) == 1 and not _is_vague(*structures)),
    )


def channels_seen(cases: Sequence[RawCase], names: Sequence[str] = ()) -> list[Channel]:
    """Where their `names` do not say so, a few cases' values show which channels are CT."""
    probes = []
    for case in cases[:: len(cases) // PROBED_CASES + 1]:
        with suppress(InputError):
            probes.append([looks_like_ct(image.data[::2, ::2]) for image in case.read()[0]])
    count = max(len(probes[0]) if probes else 1, len(names))
    if count > max(MOST_CHANNELS, len(names)):
        raise InputError(
            f"The images have {count} phases, and the masks do not say which they were drawn on. "
            "Save that phase alone, or give the masks every phase."
        )
    channels = []
    for n in range(count):
        name = names[n] if len(names) == count and not names[n].isdigit() else ""
        channel = channel_called(name or f"image{n if count > 1 else ''}")
        is_ct = 2 * sum(probe[n] for probe in probes if n < len(probe)) > len(probes)
        is_plain = not name and count == 1
        channels.append(
            Channel(name="CT" if is_plain else channel.name, modality="CT")
            if is_ct and not channel.modality
            else channel
        )
    return channels


class Sources:
    """Each file of an image or mask, and each folder of DICOM images, by its relative path."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.drawings = []
        found = distinct([paths[0] for paths in files.images.values()])
        for path in distinct(files.paths):
            is_known = has_image_suffix(path.name) or path.name.lower().endswith(VOXEL_SUFFIXES)
            if is_known or path.name.upper() == "DICOMDIR":
                continue
            if is_mask_file(path):
                self.drawings.append(self._relative(path))
            elif path.parent not in found[-1:] and is_dicom(Member.at(path, path.name).read(132)):
                found.append(path.parent)
        self.paths = [*map(self._relative, found), *self.drawings]

    def images_and_masks(self) -> tuple[list[str], list[str]]:
        """Where no name tells them apart, a mask is a file of a few whole numbers."""
        root, paths = self.files.root, self.paths
        masks = {*masks_by_name(paths), *self.drawings}
        if not 0 < len(masks) < len(paths):
            masks = {*filter(self._holds_labels, paths), *self.drawings}
        if not 0 < len(masks) < len(paths):
            found, lacking = ("masks", "images") if masks else ("images", "masks")
            raise InputError(
                f"{root} holds {len(paths)} {found} ({listed(paths)}), but no {lacking}."
            )
        return [path for path in paths if path not in masks], sorted(masks)

    def image(self, path: str) -> Volume:
        full = self.files.root / path
        return read_volume(full) if full.is_dir() else self.files.read(self.files.key(full))

    def mask(self, path: str, image: Volume | None) -> Mask:
        if path in self.drawings:
            return read_mask(self.files.root / path, image)
        return as_mask(self.image(path), image, path)

    def read_case(self, paths: Sequence[str], masks: dict[str, str]) -> tuple[list[Volume], Volume]:
        images = list(map(self.image, paths))
        readers = {name: partial(self.mask, path) for name, path in masks.items()}
        mask = readers[""](images[0]) if "" in readers else merged(readers, images[0])
        return with_channels(images, mask)

    def _holds_labels(self, path: str) -> bool:
        with suppress(InputError):
            return len(np.unique(self.mask(path, None).data)) <= MOST_VALUES_OF_A_MASK
        return False

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.files.root).as_posix()


def _channel_names(
    paired: list[Pairing], sources: Sources, channels: Sequence[Channel]
) -> list[str]:
    """Those that most cases have, and first the one that masks lie on. None for a single image."""
    if 2 * sum(len(each.images) > 1 for each in paired) < len(paired):
        return []
    spellings = {name.casefold(): name for each in paired for name, _ in each.images}
    counts = Counter(name.casefold() for each in paired for name, _ in each.images)
    names = [spellings[name] for name in sorted(counts) if 2 * counts[name] >= len(paired)]
    if channels:
        fits = [[x for x in names if c in channels_named(f"_{x}", channels)] for c in channels]
        if any(len(fit) != 1 for fit in fits):
            raise InputError(
                f"The images are {listed(names)}, but dataset.json names the channels "
                f"{listed([channel.name for channel in channels])}."
            )
        return [fit[0] for fit in fits]
    probe = max(paired, key=lambda each: len(each.images))
    mask = probe.masks[0][1]

    def rank(name: str) -> tuple[bool, bool]:
        with suppress(InputError, StopIteration):
            image = next(x for own, x in probe.images if own.casefold() == name.casefold())
            padded_like(sources.mask(mask.path, None), sources.image(image.path))
            return False, name.casefold() != mask.channel.casefold()
        return True, True

    return sorted(names, key=rank)


def _ambiguities(case: Pairing, names: Sequence[str], is_by_structure: bool) -> Iterator[str]:
    images, masks = ([entry.path for _, entry in part] for part in (case.images, case.masks))
    own = Counter(name.casefold() for name, _ in case.images)
    if max(own.values()) > 1 or (not names and len(images) > 1):
        yield f"{listed(images)} all fit {masks[0]}; keep one, or name each for its channel"
    if lacking := [name for name in names if name.casefold() not in own]:
        yield f"it has {listed(images)}, but no {' or '.join(lacking)} image"
    structures = [name for name, _ in case.masks]
    is_unclear = len(set(map(name_key, structures))) < len(structures) or any(
        not name or re.search(VERSION, name) for name in structures
    )
    if is_unclear if is_by_structure else len(masks) > 1:
        yield (
            f"it is not clear what {listed(masks)} show; keep one mask a case, or name each for "
            "its structure"
        )


def _is_vague(name: str) -> bool:
    return is_placeholder(name) or bool(re.search(VERSION, name))
