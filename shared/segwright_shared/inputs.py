"""A caller's files, read into the channels that a model needs."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Self

from segwright_shared.alignment import aligned
from segwright_shared.card import Channel
from segwright_shared.contents import Contents
from segwright_shared.contrasts import contrast_named
from segwright_shared.errors import InputError
from segwright_shared.members import Member, Members
from segwright_shared.nifti import read_nifti_stream
from segwright_shared.volume import Study, Volume

Image = tuple[str, Volume]  # With the name that messages give it.


@dataclass(frozen=True)
class Input:
    """A NIfTI file, a DICOM file or folder, or a zip; `channel` says what it shows."""

    path: Path
    channel: str | None = None

    @classmethod
    def parse(cls, given: str | PathLike[str]) -> Self:
        """From PATH or CHANNEL=PATH. A file that is really called so comes first."""
        named = re.fullmatch(r"([^=/\\]+)=(.+)", given) if isinstance(given, str) else None
        if named and not Path(given).exists():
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
    return replace(study, warnings=read.warnings + study.warnings, series=read.series)


def read_images(
    inputs: Sequence[Input], channels: Sequence[Channel], series: Sequence[str] = ()
) -> tuple[list[str], Study]:
    """The channels as they were read, each on its own grid, and their names for messages."""
    choices = [key.strip() for text in series for key in str(text).split(",") if key.strip()]
    with ExitStack() as archives:
        members = Members(archives)
        paths = _paths_by_channel(inputs, channels)
        contents = {name: Contents.of(group, members) for name, group in paths.items()}
        images = _nifti_images(contents, channels)
        study = Study([])
        if missing := [channel for channel in channels if channel.name not in images]:
            from segwright_shared.dicom.reading import read_channels

            study = read_channels(contents, missing, choices)
            for channel, volume in zip(missing, study.channels, strict=True):
                assert volume.source is not None
                images[channel.name] = f"Series {volume.source.stack.number}", volume
        elif choices:
            raise InputError("A series can be chosen only from DICOM, and this input is NIfTI.")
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


def _nifti_images(
    contents: dict[str | None, Contents], channels: Sequence[Channel]
) -> dict[str, Image]:
    """Every channel that does not come from DICOM."""
    images: dict[str, Image] = {}
    for channel in channels:
        if (own := contents.get(channel.name)) and not own.dicom:
            images |= _assigned(own, [channel])
    rest = [channel for channel in channels if channel.name not in contents]
    if rest and None not in contents:
        raise InputError(f"No input gives the channel {rest[0].name!r}. {_needs(channels)}")
    return images | _assigned(contents[None], rest) if rest else images


def _assigned(contents: Contents, channels: Sequence[Channel]) -> dict[str, Image]:
    """NIfTI files go to the channels that their names tell, and the others in the order given."""
    files = contents.niftis
    if len(files) == 1 < len(channels) and not contents.dicom:
        name, volume = _read(files[0])
        if len(volume.phases) == len(channels):  # The Decathlon keeps channels on a fourth axis.
            parts = zip(channels, volume.phases, strict=True)
            return {channel.name: (name, replace(volume, data=data)) for channel, data in parts}
    told = {}
    for index, channel in enumerate(channels):
        if len(fits := [file for file in files if _tells(file.name, channel, index)]) == 1:
            told[channel.name] = fits[0]
    spare = [file for file in files if file not in told.values()]
    untold = [channel.name for channel in channels if channel.name not in told]
    # A folder's order says nothing, and a file called T2 must not stand in for T1.
    is_given = all(file.name == file.within and not contrast_named(file.name) for file in spare)
    if contents.dicom:
        is_clear = not spare and bool(untold)
    elif untold:
        is_clear = len(spare) == len(untold) and (is_given or len(files) == 1)
    else:
        is_clear = len(channels) > 1 or not spare
    if not is_clear or len(set(told.values())) < len(told):
        raise InputError(
            f"Cannot tell the channels from the {len(files)} NIfTI file{'s' * (len(files) > 1)} in "
            f"{contents.name}. {_needs(channels)}"
        )
    return {
        name: _read(file) for name, file in (told | dict(zip(untold, spare, strict=False))).items()
    }


def _tells(file_name: str, channel: Channel, index: int) -> bool:
    name = re.sub(r"\.nii(\.gz)?$", "", file_name.casefold())
    if found := contrast_named(name):
        if wanted := contrast_named(channel.name):
            return found == wanted
    elif name.endswith(f"_{index:04}"):  # As nnU-Net numbers them.
        return True
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(channel.name.casefold())}(?![a-z0-9])", name))


def _read(file: Member) -> Image:
    with file.open() as stream:
        return file.shown, read_nifti_stream(stream, file.shown)


def _needs(channels: Sequence[Channel]) -> str:
    names = [channel.name for channel in channels]
    if len(names) == 1:
        return f"It takes one image, {names[0]!r}."
    return (
        f"It takes {', '.join(names)}: give each as CHANNEL=PATH, such as {names[0]}=scan.nii.gz."
    )
