"""What the formats of whole images share: voxels in a stream, which may be a file of their own."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from segwright_shared.errors import InputError
from segwright_shared.input_limits import check_voxels
from segwright_shared.io.members import Member

CHUNK_BYTES = 2**22
LONGEST_HEADER_BYTES = 2**22
HEADER_SUFFIXES = (".hdr", ".hdr.gz", ".mhd", ".nhdr")
VOXEL_SUFFIXES = (".img", ".img.gz", ".raw", ".raw.gz", ".zraw")


def volume_shape(sizes: Sequence[int], name: str) -> tuple[int, ...]:
    """Three sizes, or four where there are several phases."""
    sizes = tuple(map(int, sizes))
    if len(sizes) < 2 or min(sizes) < 1:
        raise InputError(f"{name} is not a volume: its header gives the size {sizes}.")
    check_voxels(sizes, name)
    beyond = [size for size in sizes[3:] if size > 1]
    if len(beyond) > 1:
        raise InputError(f"{name} has the size {sizes}; a volume has three axes, or four.")
    return (*(*sizes, 1)[:3], *beyond)


def read_voxels(stream: Any, stored: np.dtype, sizes: Sequence[int], name: str) -> np.ndarray:
    """The first axis runs fastest. No more is unpacked than `sizes` ask for."""
    if stored.kind not in "iuf" or stored.itemsize > 8:
        raise colour_refusal(name)
    data = np.empty(math.prod(sizes), stored)
    raw = data.view(np.uint8)
    for start in range(0, raw.size, CHUNK_BYTES):
        chunk = raw[start : start + CHUNK_BYTES]
        if stream.readinto(chunk) < chunk.size:
            raise EOFError
    # Reading on to the end checks gzip's checksum, and shows a size that is too small.
    plane_bytes = max(raw.size // max(sizes), 16)
    if len(stream.read(plane_bytes)) == plane_bytes:
        raise InputError(f"{name} holds more voxels than its header says. Export it again.")
    return data.astype(stored.newbyteorder("="), copy=False).reshape(sizes, order="F")


def header_lines(file: IO[bytes]) -> Iterator[str]:
    """A header of text, read no further than its last line that is taken."""
    left_bytes = LONGEST_HEADER_BYTES
    while line := file.readline(left_bytes):
        left_bytes -= len(line)
        try:
            yield line.decode().strip()
        except UnicodeDecodeError:
            yield line.decode("latin-1").strip()


def skip_to_voxels(stream: IO[bytes], count_bytes: int, voxel_bytes: int) -> None:
    """A count of -1 says that the voxels end the file."""
    if not -1 <= count_bytes <= LONGEST_HEADER_BYTES:
        raise ValueError
    if count_bytes >= 0:
        stream.read(count_bytes)
    elif stream.seek(max(stream.seek(0, os.SEEK_END) - voxel_bytes, 0)) > LONGEST_HEADER_BYTES:
        raise ValueError


def colour_refusal(name: str) -> InputError:
    return InputError(f"{name} holds colour or complex voxels. Save one real value per voxel.")


def damage_refusal(name: str, error: Exception) -> InputError:
    cause = "cut short" if isinstance(error, EOFError) else "damaged"
    return InputError(f"{name} is {cause}. Copy or export it again.")


def voxel_file(header: Member, stated: str = "") -> Member:
    """The file of a header's own name, or else the one that it states.

    A pair that was copied and renamed still states the first one's. Only the header's folder is
    searched, so that an upload cannot name another file of the server's.
    """
    if re.match(r"(?i)list\b|\S*%\d*d", stated):
        raise InputError(f"{header.shown} has a file for each slice. Save it as one file.")
    stated = re.split(r"[/\\]", stated)[-1]
    first = [suffix for suffix in VOXEL_SUFFIXES if stated.lower().endswith(suffix)]
    suffixes = first if stated else VOXEL_SUFFIXES[:2]
    stem = stem_of(header.name, HEADER_SUFFIXES)
    names = [*(stem + suffix for suffix in suffixes), stated, *(stem + x for x in VOXEL_SUFFIXES)]
    if found := next(filter(None, map(header.beside, filter(None, names))), None):
        return found
    raise InputError(
        f"{header.shown} is a header, and the {(*suffixes, '.raw')[0]} file with its voxels is not "
        "beside it. Give both."
    )


def header_file(voxels: Member) -> Member | None:
    """The header that a file holds the voxels of, if their names say so."""
    stem = stem_of(voxels.name, VOXEL_SUFFIXES)
    names = [stem + suffix for suffix in HEADER_SUFFIXES if stem != voxels.name]
    return next(filter(None, map(voxels.beside, names)), None)


def without_voxel_files(paths: Sequence[Path]) -> list[Path]:
    """A header stands for its voxels, where a pattern such as `scan.*` has given both."""
    headers = {(x.parent, stem_of(x.name, HEADER_SUFFIXES)) for x in paths if is_header(x.name)}
    return [x for x in paths if (x.parent, stem_of(x.name, VOXEL_SUFFIXES)) not in headers]


def with_partner(path: Path) -> list[Path]:
    """A header with the voxel files of its name, given either. Any other path comes alone."""
    stem = stem_of(path.name, HEADER_SUFFIXES + VOXEL_SUFFIXES)
    if stem == path.name or not path.is_file():
        return [path]
    beside = Member.at(path, path.name).beside
    found = filter(None, (beside(stem + suffix) for suffix in HEADER_SUFFIXES + VOXEL_SUFFIXES))
    return [path.with_name(member.name) for member in found] or [path]


def is_header(file_name: str) -> bool:
    return file_name.lower().endswith(HEADER_SUFFIXES)


def stem_of(file_name: str, suffixes: Sequence[str]) -> str:
    """The name less the longest of `suffixes` that it ends in, in any letter case."""
    endings = (suffix for suffix in suffixes if file_name.lower().endswith(suffix))
    return file_name[: len(file_name) - max(map(len, endings), default=0)]
