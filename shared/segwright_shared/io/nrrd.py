"""NRRD files, with 3D Slicer's segmentations among them.

pynrrd parses the header. Its own reading of voxels is not used, since that unpacks without a limit
and opens any path that a header names.
"""

import bz2
import io
import itertools
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import LPS_TO_RAS, Volume
from segwright_shared.input_limits import check_geometry
from segwright_shared.io.masks.mask import Part, distinct_names, flattened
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

Header = dict[str, Any]

SPACES = {"right-anterior-superior": "ras", "left-anterior-superior": "las"}
TO_RAS = {"ras": np.eye(4), "las": np.diag([-1.0, 1, 1, 1])}  # Any other is LPS, as in ITK.
MM_PER_UNIT = {"m": 1000, "cm": 10, "um": 0.001, "µm": 0.001, "micron": 0.001, "microns": 0.001}


def is_nrrd(head: bytes) -> bool:
    return head.startswith(b"NRRD000")


def is_slicers(file_name: str) -> bool:
    """Whether it is named as 3D Slicer names a segmentation."""
    return file_name.lower().endswith(".seg.nrrd")


def read_nrrd(member: Member) -> Volume:
    """An axis that is not spatial comes last: a cine's phases, or a segmentation's layers."""
    import nrrd

    name = member.shown
    damaged: tuple[Any, ...] = (nrrd.NRRDError, isal_zlib.error, OSError, EOFError, ValueError)
    with member.open() as file:
        try:
            lines = itertools.takewhile(bool, header_lines(file))
            header = {key.lower(): value for key, value in nrrd.read_header(lines).items()}
            axes, affine, sizes = *_geometry(header, name), header["sizes"].tolist()
            shape = volume_shape([sizes[axis] if axis >= 0 else 1 for axis in axes], name)
            data = _voxels(member, file, header).transpose([axis for axis in axes if axis >= 0])
            volume = Volume(data.reshape(shape, order="F"), affine)
            return _segmentation(volume, header) if "segment0_name" in header else volume
        except (*damaged, LookupError, TypeError, OverflowError) as error:
            raise damage_refusal(name, error) from None


def _geometry(header: Header, name: str) -> tuple[list[int], np.ndarray]:
    """The file's axes with the three spatial ones first, where -1 is one that it lacks."""
    count = len(header["sizes"])
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * count)]
    if any("color" in kind or kind == "complex" for kind in kinds):
        raise colour_refusal(name)
    if "space directions" in header:
        steps = np.array(header["space directions"], float)[:, :3]
        is_spatial = np.nan_to_num(steps).any(axis=1)
    elif "spacings" in header:
        is_spatial = np.isfinite(header["spacings"]) & np.isin(kinds, ("domain", "space", "???"))
        steps = np.eye(count, 3)[is_spatial.cumsum() - 1] * header["spacings"][:, None]
    else:
        raise InputError(f"{name} gives no voxel size. Save it with its space directions.")
    axes = np.flatnonzero(is_spatial)[:3].tolist()
    affine = np.eye(4)
    affine[: steps.shape[1], : len(axes)] = steps[axes].T
    if len(axes) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    origin = header.get("space origin", ())[:3]
    affine[: len(origin), 3] = origin
    unit = (*header.get("space units", ()), *filter(None, header.get("units", ())), "")[0]
    affine[:3] *= MM_PER_UNIT.get(unit.lower(), 1)
    check_geometry(affine, name)
    space = header.get("space", "").lower().removesuffix("-time")
    order = [*axes, *[-1] * (3 - len(axes)), *(a for a in range(count) if a not in axes)]
    return order, TO_RAS.get(SPACES.get(space, space)[:3], LPS_TO_RAS) @ affine


def _voxels(member: Member, file: IO[bytes], header: Header) -> np.ndarray:
    from nrrd.reader import _determine_datatype

    stored, sizes = _determine_datatype(header), header["sizes"].tolist()
    encoding = header["encoding"].lower()

    def field(name: str) -> Any:
        return header.get(name, header.get(name.replace(" ", "")))

    with ExitStack() as files:
        stream: Any = file
        if stated := field("data file"):
            stream = files.enter_context(voxel_file(member, stated).open())
        for _ in itertools.islice(header_lines(stream), field("line skip") or 0):
            pass
        if encoding in ("ascii", "text", "txt"):
            numbers = np.fromstring(stream.read(), stored, sep=" ")
            stream = io.BytesIO(numbers.tobytes())
        elif encoding in ("gzip", "gz"):
            stream = igzip.IGzipFile(fileobj=stream, mode="rb")
        elif encoding in ("bzip2", "bz2"):
            stream = bz2.BZ2File(stream)
        elif encoding != "raw":
            raise InputError(f"{member.shown} has an encoding that is not read. Use gzip or raw.")
        if (skipped := field("byte skip") or 0) < 0 and encoding != "raw":
            raise ValueError
        skip_to_voxels(stream, skipped, math.prod(sizes) * stored.itemsize)
        return read_voxels(stream, stored, sizes, member.shown)


def _segmentation(layers: Volume, header: Header) -> Volume:
    """Before Slicer 4.11, each segment had a layer to itself, and no value."""
    numbers = sorted(int(m[1]) for key in header if (m := re.fullmatch(r"segment(\d+)_name", key)))
    names = distinct_names({n + 1: header[f"segment{n}_name"] for n in numbers}).values()
    is_shared = "segment0_labelvalue" in header
    values = [int(header[f"segment{n}_labelvalue"]) if is_shared else n + 1 for n in numbers]

    def parts() -> Iterator[Part]:
        for n, name, value in zip(numbers, names, values, strict=True):
            layer = layers.phases[int(header.get(f"segment{n}_layer", 0 if is_shared else n))]
            yield name, np.nonzero(layer == value if is_shared else layer)

    return flattened(layers, dict(zip(names, values, strict=True)), parts())
