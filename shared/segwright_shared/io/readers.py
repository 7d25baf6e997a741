"""The table of formats that hold a whole image in one file, or in a header and its voxels.

A new format is a module beside `nifti.py` and a row of `READERS`. DICOM is no row, since its files
are slices that must be assembled.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.folders import is_folder
from segwright_shared.io.members import HEAD_BYTES, Member
from segwright_shared.io.metaimage import is_metaimage, read_metaimage
from segwright_shared.io.nifti import is_analyze, is_nifti, read_analyze, read_nifti
from segwright_shared.io.nrrd import is_nrrd, read_nrrd
from segwright_shared.io.voxels import VOXEL_SUFFIXES, header_file, stem_of


class Reader(NamedTuple):
    """`recognises` is given a file's first bytes."""

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[bytes], bool]
    read: Callable[[Member], Volume]


READERS = (
    Reader("NIfTI", (".nii", ".nii.gz"), is_nifti, read_nifti),
    Reader("NRRD", (".nrrd", ".seg.nrrd", ".seq.nrrd", ".nhdr"), is_nrrd, read_nrrd),
    Reader("MetaImage", (".mha", ".mhd"), is_metaimage, read_metaimage),
    Reader("Analyze", (".hdr", ".hdr.gz"), is_analyze, read_analyze),
)

IMAGE_FORMATS = "/".join(reader.name for reader in READERS)
OTHER_FORMATS = ", ".join(reader.name for reader in READERS[1:])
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
    """A file of voxels stands for its header."""
    member = header_file(member) or member
    head = member.read(HEAD_BYTES)
    if (reader := reader_for(head)) is None:
        fault = f"is not a NIfTI file, nor one of {OTHER_FORMATS}" if head else "is empty"
        raise InputError(f"{member.shown} {fault}.")
    return reader.read(member)


def has_image_suffix(file_name: str) -> bool:
    """Of a header and its file of voxels, only the header has one."""
    return file_name.lower().endswith(IMAGE_SUFFIXES)


def image_stem(file_name: str) -> str:
    return stem_of(file_name, IMAGE_SUFFIXES + VOXEL_SUFFIXES)
