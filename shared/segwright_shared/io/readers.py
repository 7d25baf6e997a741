"""The table of formats that hold a whole image in one file.

A new format is a module beside `nifti.py` and a row of `READERS`. DICOM is no row, since its files
are slices that must be assembled.
"""

from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.folders import is_folder
from segwright_shared.io.members import HEAD_BYTES, Member
from segwright_shared.io.nifti import is_nifti, read_nifti


class Reader(NamedTuple):
    """`recognises` is given a file's first bytes. `read` is given it open, and its name."""

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[bytes], bool]
    read: Callable[[IO[bytes], str], Volume]


READERS = (Reader("NIfTI", (".nii", ".nii.gz"), is_nifti, read_nifti),)

IMAGE_FORMATS = " or ".join(reader.name for reader in READERS)
IMAGE_SUFFIXES = tuple(suffix for reader in READERS for suffix in reader.suffixes)


def reader_for(head: bytes) -> Reader | None:
    """Content decides, whatever the file is called."""
    return next((reader for reader in READERS if reader.recognises(head)), None)


def read_image(path: Path) -> Volume:
    """An image or a mask, in any format of the table."""
    if is_folder(path):
        raise InputError(f"{path} is a folder.")
    return read_member(Member.at(path, str(path)))


def read_member(member: Member) -> Volume:
    head = member.read(HEAD_BYTES)
    if (reader := reader_for(head)) is None:
        fault = f"is not a {IMAGE_FORMATS} file" if head else "is empty"
        raise InputError(f"{member.shown} {fault}.")
    with member.open() as file:
        return reader.read(file, member.shown)


def has_image_suffix(file_name: str) -> bool:
    return file_name.lower().endswith(IMAGE_SUFFIXES)


def image_stem(file_name: str) -> str:
    """The name less the longest suffix of the table that it ends in, in any letter case."""
    endings = (suffix for suffix in IMAGE_SUFFIXES if file_name.lower().endswith(suffix))
    return file_name[: len(file_name) - max(map(len, endings), default=0)]
