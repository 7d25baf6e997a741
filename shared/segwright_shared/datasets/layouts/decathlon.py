"""Folders described by a `dataset.json`: the Decathlon's layout, and nnU-Net's."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from segwright_shared.datasets.layouts import plain
from segwright_shared.datasets.layouts.description import Description
from segwright_shared.datasets.layouts.files import Files, read_files
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.errors import InputError
from segwright_shared.io.readers import IMAGE_SUFFIXES, has_image_suffix

Pairs = dict[str, tuple[list[str], str]]
"""By case, the keys of its images and of its mask."""

CHANNEL_NUMBER = r"_\d{4}$"


def find_dataset(files: Files) -> RawDataset | None:
    found = files.named("dataset.json")
    if not found:
        return None
    path = min(found, key=lambda path: len(path.parts))
    if path.parent != files.root and len(found) > 1:
        raise InputError(f"{files.root} holds several datasets. Give one, such as {path.parent}.")
    description = Description.read(path)
    if not has_image_suffix(ending := f".{description.file_ending.lstrip('.')}"):
        raise InputError(
            f"{path}: {description.file_ending} files are not read. "
            f"Use {', '.join(IMAGE_SUFFIXES)}."
        )
    files = Files(path.parent, ending)
    pairs = _stated(description, files) or _in_folders(description, files)
    cases = [RawCase(id, id, partial(read_files, files, *keys)) for id, keys in pairs.items()]
    layout = "Decathlon" if description.training else "nnU-Net"
    channels, labels = description.all_channels, description.all_labels
    raw = RawDataset(layout, channels, labels, cases, terms=description.terms)
    if not cases:
        if (paired := plain.find_dataset(files, channels)) is None:
            raise InputError(f"{path} lists no cases, and there are no images beside it.")
        raw = replace(paired, labels=labels, terms=description.terms)
    return raw if raw.channels else replace(raw, channels=plain.channels_seen(cases))


def _stated(description: Description, files: Files) -> Pairs:
    numbers = sorted(description.channels) or [0]
    entries = [*description.dataset.items(), *(("", pair) for pair in description.training)]
    names_first_channels = all(files.key_of(x.images[0]).endswith("_0000") for _, x in entries)
    found = []
    for name, pair in entries:
        first, *others = map(files.key_of, pair.images)
        stem = first.removesuffix("_0000") if names_first_channels else first
        is_numbered = first not in files.images and f"{first}_0000" in files.images
        if not others and (is_numbered or (names_first_channels and len(numbers) > 1)):
            first, *others = (f"{stem}_{number:04}" for number in numbers)
        name = name.lower() or (stem if is_numbered or (names_first_channels and others) else first)
        found.append((name, ([first, *others], files.key_of(pair.label))))
    is_short = len({Path(name).name for name, _ in found}) == len({name for name, _ in found})
    return {Path(name).name if is_short else name: keys for name, keys in found}


def _in_folders(description: Description, files: Files) -> Pairs:
    masks = {key.removeprefix("labelstr/") for key in files.images if key.startswith("labelstr/")}
    images = {key.removeprefix("imagestr/") for key in files.images if key.startswith("imagestr/")}
    pairs = {}
    for name in sorted(masks | {re.sub(CHANNEL_NUMBER, "", image) for image in images - masks}):
        numbered = [f"imagestr/{name}_{number:04}" for number in sorted(description.channels)]
        keys = [f"imagestr/{name}"] if name in images else numbered
        pairs[name] = keys, f"labelstr/{name}"
    return pairs if masks and description.channels else {}
