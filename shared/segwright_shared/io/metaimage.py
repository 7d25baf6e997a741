"""MetaImage files: `.mha`, or `.mhd` with its voxels beside it.

The header is a list of `key = value`. ITK's reader is not used, since a damaged header, such as
`NDims = 300`, makes it abort the whole process.
"""

import io
import math
import re
import zlib
from contextlib import ExitStack
from typing import IO

import numpy as np

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import LPS_TO_RAS, Volume
from segwright_shared.input_limits import check_geometry
from segwright_shared.io.members import Member
from segwright_shared.io.voxels import (
    colour_refusal,
    damage_refusal,
    header_lines,
    read_voxels,
    skip_to_voxels,
    volume_shape,
    voxel_file,
)

Header = dict[str, str]

TYPES = {
    **{"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8"},
    **{"UCHAR": "u1", "USHORT": "u2", "UINT": "u4", "ULONG": "u4", "ULONG_LONG": "u8"},
    **{"FLOAT": "f4", "DOUBLE": "f8"},
}
SYNONYMS = {
    **dict.fromkeys(("Origin", "Position"), "Offset"),
    **dict.fromkeys(("Rotation", "Orientation"), "TransformMatrix"),
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def is_metaimage(head: bytes) -> bool:
    return all(re.search(rb"(?m)^\s*%s\s*=" % key, head[:4096]) for key in (b"NDims", b"DimSize"))


def read_metaimage(member: Member) -> Volume:
    """Several values in each voxel become a fourth axis."""
    name = member.shown
    with member.open() as file:
        try:
            header = _read_header(file)
            sizes = [int(size) for size in header["DimSize"].split()]
            components = int(header.get("ElementNumberOfChannels", 1))
            if components in (3, 4) and header["ElementType"] == "MET_UCHAR":
                raise colour_refusal(name)
            shape = volume_shape([*sizes, *[1] * (len(sizes) == 2), components], name)
            affine = _affine(header, len(sizes), name)
            data = np.moveaxis(_voxels(member, file, header, [components, *sizes]), 0, -1)
            return Volume(data.reshape(shape, order="F"), affine)
        except (zlib.error, EOFError, ValueError, KeyError) as error:
            raise damage_refusal(name, error) from None


def _read_header(file: IO[bytes]) -> Header:
    header = {}
    for line in header_lines(file):
        key, _, value = map(str.strip, line.partition("="))
        header[SYNONYMS.get(key, key)] = value
        if key == "ElementDataFile":
            return header
    raise EOFError


def _affine(header: Header, count: int, name: str) -> np.ndarray:
    def numbers(key: str, default: np.ndarray) -> np.ndarray:
        given = np.array(header[key].split(), float) if key in header else default
        return given.reshape(default.shape)

    if not header.keys() & {"ElementSpacing", "ElementSize"}:
        raise InputError(f"{name} gives no voxel size. Save it with its ElementSpacing.")
    spacing_mm = numbers("ElementSpacing", numbers("ElementSize", np.ones(count)))
    steps_mm = numbers("TransformMatrix", np.eye(count)).T * spacing_mm
    affine, spatial = np.eye(4), slice(min(count, 3))
    affine[spatial, spatial] = steps_mm[spatial, spatial]
    affine[spatial, 3] = numbers("Offset", np.zeros(count))[spatial]
    check_geometry(affine, name)
    return LPS_TO_RAS @ affine


def _voxels(member: Member, file: IO[bytes], header: Header, sizes: list[int]) -> np.ndarray:
    def says(key: str, default: str = "False") -> bool:
        return header.get(key, default)[:1] in ("T", "t", "1")

    kind = TYPES[header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")]
    stored = np.dtype("<>"[says("BinaryDataByteOrderMSB")] + kind)
    size_bytes = math.prod(sizes) * stored.itemsize
    with ExitStack() as files:
        if (stated := header["ElementDataFile"]).upper() != "LOCAL":
            file = files.enter_context(voxel_file(member, stated).open())
        if says("CompressedData"):
            inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
            file = io.BytesIO(inflater.decompress(file.read(), size_bytes + 1))
            if not inflater.eof:
                raise ValueError if inflater.unconsumed_tail else EOFError
        elif not says("BinaryData", "True"):
            file = io.BytesIO(np.fromstring(file.read(), sep=" ").astype(stored).tobytes())
        else:
            skip_to_voxels(file, int(header.get("HeaderSize", 0)), size_bytes)
        return read_voxels(file, stored, sizes, member.shown)
