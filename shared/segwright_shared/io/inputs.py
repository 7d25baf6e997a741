"""A caller's files, read into the channels that a model needs."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Self

from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.alignment import aligned, as_phases
from segwright_shared.io.channel_matching import channels_named
from segwright_shared.io.contents import Contents
from segwright_shared.io.members import Member, Members
from segwright_shared.io.readers import IMAGE_FORMATS, image_stem, read_member
from segwright_shared.io.study import Study
from segwright_shared.io.time_axis import check_same_slices, check_time_axis
from segwright_shared.vocabulary.contrasts import contrast_named, has_agent

Image = tuple[str, Volume]  # With the name that messages give it.


@dataclass(frozen=True)
class Input:
    """An image file, a DICOM file or folder, or a zip; `channel` says what it shows."""

    path: Path
    channel: str | None = None

    @classmethod
    def parse(cls, given: str | PathLike[str]) -> Self:
        """From PATH or CHANNEL=PATH. A file that is really called so comes first."""
        named = re.fullmatch(r"([^=/\\]+)=(.+)", given) if isinstance(given, str) else None
        if named and not os.path.lexists(given):
            return cls(Path(named[2]).expanduser(), named[1])
        return cls(Path(given).expanduser())


def read_volume(path: Path, series: Sequence[str] = ()) -> Volume:
    """One image of any kind, as it was read."""
    return read_images([Input(path)], [Channel(name="image")], series)[1].channels[0]


def read_study(
    inputs: Sequence[Input], channels: Sequence[Channel], series: Sequence[str] = ()
) -> Study:
    """The channels in order, finite and on the first's grid. `series` are numbers or UIDs."""
    names, read = read_images(inputs, channels, series)
    study = aligned(list(zip(names, read.channels, strict=True)))
    if channels[0].contrast == "cine" and not study.is_dicom:
        check_time_axis(names[0], study.channels[0])
    warnings = read.warnings + study.warnings
    return replace(read, channels=study.channels, tilted=study.tilted, warnings=warnings)


def read_images(
    inputs: Sequence[Input], channels: Sequence[Channel], series: Sequence[str] = ()
) -> tuple[list[str], Study]:
    """The channels as they were read, each on its own grid, and their names for messages."""
    choices = [key.strip() for text in series for key in str(text).split(",") if key.strip()]
    with ExitStack() as archives:
        members = Members(archives)
        paths = _paths_by_channel(inputs, channels)
        contents = {name: Contents.of(group, members) for name, group in paths.items()}
        images = _single_file_images(contents, channels)
        study = Study([])
        if missing := [channel for channel in channels if channel.name not in images]:
            from segwright_shared.io.dicom.reading import read_channels
            from segwright_shared.io.dicom.volume import DicomVolume

            study = read_channels(contents, missing, choices)
            for channel, volume in zip(missing, study.channels, strict=True):
                assert isinstance(volume, DicomVolume)
                images[channel.name] = f"Series {volume.stack.number}", volume
        elif choices:
            raise InputError(
                f"A series can be chosen only from DICOM, and this input is {IMAGE_FORMATS}."
            )
    names, volumes = zip(*(images[channel.name] for channel in channels), strict=True)
    return list(names), replace(study, channels=list(volumes))


def _paths_by_channel(
    inputs: Sequence[Input], channels: Sequence[Channel]
) -> dict[str | None, list[Path]]:
    known = {channel.name.casefold(): channel.name for channel in channels}
    paths: dict[str | None, list[Path]] = {}
    for each in inputs:
        if each.channel and each.channel.casefold() not in known:
            raise InputError(f"The model has no channel {each.channel[:80]!r}. {_needs(channels)}")
        paths.setdefault(known.get((each.channel or "").casefold()), []).append(each.path)
    if None in paths and len(paths) > len(channels):
        raise InputError(f"{paths[None][0].name} is one input too many. {_needs(channels)}")
    return paths


def _single_file_images(
    contents: dict[str | None, Contents], channels: Sequence[Channel]
) -> dict[str, Image]:
    """Every channel that does not come from DICOM."""
    images: dict[str, Image] = {}
    for channel in channels:
        if (own := contents.get(channel.name)) and not own.dicom:
            images |= _assigned(own, [channel], channels)
    rest = [channel for channel in channels if channel.name not in contents]
    if rest and None not in contents:
        raise InputError(f"No input gives the channel {rest[0].name!r}. {_needs(channels)}")
    return images | _assigned(contents[None], rest, channels) if rest else images


def _assigned(
    contents: Contents, channels: Sequence[Channel], all_channels: Sequence[Channel]
) -> dict[str, Image]:
    """Files go to those of `channels` that they are named for, and the rest in the order given."""
    files = contents.images
    if len(files) == 1 < len(channels) and not contents.dicom:
        name, volume = _read(files[0])
        if len(volume.phases) == len(channels):  # The Decathlon keeps channels on a fourth axis.
            parts = zip(channels, volume.phases, strict=True)
            return {channel.name: (name, replace(volume, data=data)) for channel, data in parts}
    if len(files) == 2 and [c.contrast for c in all_channels] == ["cine"] and not contents.dicom:
        return {channels[0].name: _two_phases(list(map(_read, files)))}
    named = {}
    for channel in channels:
        fits = [file for file in files if channel in channels_named(file.name, all_channels)]
        if len(fits) == 1:
            named[channel.name] = fits[0]
    spare = [file for file in files if file not in named.values()]
    unnamed = [channel.name for channel in channels if channel.name not in named]
    # A folder's order says nothing, and a file called T2 must not stand in for T1.
    is_given = all(
        image_stem(file.name) == image_stem(file.within) and not contrast_named(file.name)
        for file in spare
    )
    if contents.dicom:
        is_clear = not spare and bool(unnamed)
    elif unnamed:
        is_clear = len(spare) == len(unnamed) and (is_given or len(files) == 1)
    else:
        is_clear = len(channels) > 1 or not spare
    if not is_clear or len(set(named.values())) < len(named):
        raise InputError(
            f"Cannot tell the channels from the {len(files)} image "
            f"file{'s' * (len(files) > 1)} in {contents.name}. {_needs(channels)}"
        )
    for channel, file in zip((c for c in channels if c.name in unnamed), spare, strict=False):
        is_before = contrast_named(file.name) and has_agent(file.name) is False
        if channel.contrast == "T1c" and is_before:
            raise InputError(f"{file.shown} is named as before contrast, but the model needs T1c.")
    return {
        name: _read(file)
        for name, file in (named | dict(zip(unnamed, spare, strict=False))).items()
    }


def _two_phases(images: list[Image]) -> Image:
    """End-diastole and end-systole, each in a file of its own."""
    name, cine = " and ".join(name for name, _ in images), as_phases(images)
    check_same_slices(name, cine)
    return name, cine


def _read(file: Member) -> Image:
    return file.shown, read_member(file)


def _needs(channels: Sequence[Channel]) -> str:
    names = [channel.name for channel in channels]
    if len(names) == 1:
        return f"It takes one image, {names[0]!r}."
    return (
        f"It takes {', '.join(names)}: give each as CHANNEL=PATH, such as {names[0]}=scan.nii.gz."
    )
