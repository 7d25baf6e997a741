"""NIfTI-1 and NIfTI-2 files, plain or gzipped, whatever they are called."""

import io
import math
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError
from nibabel.volumeutils import apply_read_scaling, array_to_file

from segwright_shared.atomic import staged
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.limits import check_geometry, check_voxels

GZIP_MAGIC = b"\x1f\x8b"
MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # Metres and microns; every other code means millimetres.
TEMPLATE_CODES = (3, 4, 5)  # An sform with one of these is a registration, and may scale.
MAX_EXTENSION_BYTES = 2**26
CHUNK_BYTES = 2**22
GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "dim_info", "toffset", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
DAMAGED: tuple[Any, ...]  # The stubs of isal declare its error as an instance.
DAMAGED = (EOFError, igzip.BadGzipFile, isal_zlib.error, HeaderDataError, ValueError, KeyError)


def read_nifti(file: IO[bytes], name: str) -> Volume:
    """Integers stay integers unless the header scales them, and NaN stays NaN."""
    try:
        with _unpacked(file) as stream, np.errstate(all="ignore"):
            header = _read_header(stream, name)
            shape, affine = _shape(header, name), _affine(header, name)
            return Volume(_read_voxels(stream, header, shape, name), affine, header)
    except DAMAGED as error:
        cause = "cut short" if isinstance(error, EOFError) else "damaged"
        raise InputError(f"{name} is {cause}. Copy or export it again.") from None


def is_nifti(head: bytes) -> bool:
    """Whether a file that starts so is for `read_nifti`, which explains any damage."""
    try:
        with _unpacked(io.BytesIO(head)) as stream:
            start = stream.read(Nifti1Header.sizeof_hdr)
    except DAMAGED:
        return True
    return _header_class(start) is not None or _is_cut_header(start)


def write_nifti(volume: Volume, path: Path) -> None:
    """Gzipped unless the name ends in .nii. The header that a volume came with is kept."""
    data = volume.data.view(np.uint8) if volume.data.dtype == bool else volume.data
    header = _header_for(volume, data.dtype)
    with staged(path) as draft, draft.open("wb") as file:
        plain = path.suffix.lower() == ".nii"
        with nullcontext(file) if plain else igzip.IGzipFile("", "wb", 1, file, 0) as stream:
            header.write_to(stream)
            array_to_file(data, stream, header.get_data_dtype(), offset=None, nan2zero=False)  # type: ignore[arg-type]


def _unpacked(file: IO[bytes]) -> AbstractContextManager[Any]:
    gzipped = file.read(2) == GZIP_MAGIC
    file.seek(0)
    return igzip.IGzipFile(fileobj=file, mode="rb") if gzipped else nullcontext(file)


def _header_class(start: bytes) -> type[Nifti1Header] | None:
    if start[344:348] == b"n+1\0":
        return Nifti1Header
    return Nifti2Header if start[4:8] == b"n+2\0" else None


def _is_cut_header(start: bytes) -> bool:
    sizes = int.from_bytes(start[:4], "little"), int.from_bytes(start[:4], "big")
    return len(start) < Nifti1Header.sizeof_hdr and Nifti1Header.sizeof_hdr in sizes


def _read_header(stream: IO[bytes], name: str) -> Nifti1Header:
    """Leaves the stream at the first voxel. Extensions, which may name a patient, are dropped."""
    start = stream.read(Nifti1Header.sizeof_hdr)
    if not start:
        raise InputError(f"{name} is empty.")
    if (kind := _header_class(start)) is None:
        if _is_cut_header(start):
            raise EOFError
        raise InputError(f"{name} is not a NIfTI file.")
    block = start + stream.read(kind.sizeof_hdr - len(start))
    if len(block) < kind.sizeof_hdr:
        raise EOFError
    header = kind(block, check=False)
    offset = float(header["vox_offset"]) or kind.single_vox_offset
    if not kind.single_vox_offset <= offset <= MAX_EXTENSION_BYTES:
        raise HeaderDataError("vox_offset")
    stream.read(int(offset) - kind.sizeof_hdr)
    return header


def _shape(header: Nifti1Header, name: str) -> tuple[int, ...]:
    """Three sizes, or four where there are several phases."""
    sizes = header.get_data_shape()
    if not 2 <= header["dim"][0] <= 7 or min(sizes) < 1:
        raise InputError(f"{name} is not a volume: its header gives the size {sizes}.")
    check_voxels(sizes, name)
    beyond = [size for size in sizes[3:] if size > 1]
    if len(beyond) > 1:
        raise InputError(f"{name} has the size {sizes}; a volume has three axes, or four.")
    return (*(*sizes, 1)[:3], *beyond)


def _read_voxels(
    stream: Any, header: Nifti1Header, shape: tuple[int, ...], name: str
) -> np.ndarray:
    stored = header.get_data_dtype()
    if stored.kind not in "iuf" or stored.itemsize > 8:
        raise InputError(f"{name} holds colour or complex voxels. Save one real value per voxel.")
    data = np.empty(math.prod(shape), stored)
    raw = data.view(np.uint8)
    for start in range(0, raw.size, CHUNK_BYTES):
        chunk = raw[start : start + CHUNK_BYTES]
        if stream.readinto(chunk) < chunk.size:
            raise EOFError
    # Reading on to the end checks gzip's checksum, and shows a size that is too small.
    plane_bytes = max(raw.size // max(shape), 16)
    if len(stream.read(plane_bytes)) == plane_bytes:
        raise InputError(f"{name} holds more voxels than its header says. Export it again.")
    data = data.astype(stored.newbyteorder("="), copy=False).reshape(shape, order="F")
    slope, intercept = header.get_slope_inter()
    if slope is None or (slope, intercept) == (1, 0):
        return data
    return apply_read_scaling(data.astype(np.float32), np.float32(slope), np.float32(intercept))


def _affine(header: Nifti1Header, name: str) -> np.ndarray:
    affine = _stated_affine(header, name)
    affine[:3] *= MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    check_geometry(affine, name)
    return affine


def _stated_affine(header: Nifti1Header, name: str) -> np.ndarray:
    """The sform, unless the voxel size in `pixdim` shows that its scale is not the scan's."""
    pixdim = np.abs(header["pixdim"][1:4]).astype(float)
    if header["dim"][0] == 2 and not pixdim[2]:
        pixdim[2] = 1
    sform = header.get_sform()
    if header["sform_code"] <= 0 or not sform[:3, :3].any():
        return _qform(header, pixdim)
    scale = np.linalg.norm(sform[:3, :3], axis=0)
    if np.allclose(pixdim, 1) or not pixdim.all() or np.allclose(scale, pixdim, rtol=1e-3):
        return sform
    unscaled = np.allclose(scale, 1, atol=0.005)
    if header["qform_code"] > 0 and (unscaled or header["sform_code"] in TEMPLATE_CODES):
        return _qform(header, pixdim)
    if unscaled:  # As in ACDC: the sform gives only the directions.
        return sform @ np.diag([*pixdim / scale, 1])
    if math.isclose(abs(np.linalg.det(sform)), pixdim.prod(), rel_tol=0.02):  # Only sheared.
        return sform
    raise InputError(
        f"{name} gives two voxel sizes: {scale.round(4).tolist()} in its sform and "
        f"{pixdim.round(4).tolist()} in pixdim. Correct the wrong one."
    )


def _qform(header: Nifti1Header, pixdim: np.ndarray) -> np.ndarray:
    if header["qform_code"] <= 0:
        return np.diag([*pixdim, 1.0])
    repaired = header.copy()
    repaired["pixdim"][:4] = (-1 if header["pixdim"][0] < 0 else 1, *pixdim)
    return repaired.get_qform()


def _header_for(volume: Volume, dtype: np.dtype) -> Nifti1Header:
    """Only the old header's geometry is taken, and only while it still is the volume's."""
    old = volume.header
    if old is not None and np.allclose(_affine(old, "The volume"), volume.affine):
        header = type(old)()
        same_shape = _shape(old, "The volume") == volume.data.shape
        header.set_data_shape(old.get_data_shape() if same_shape else volume.data.shape)
        for field in GEOMETRY_FIELDS:
            header[field] = old[field]
    else:
        header = Nifti1Header() if max(volume.data.shape) < 2**15 else Nifti2Header()
        header.set_data_shape(volume.data.shape)
        header.set_qform(volume.affine, "unknown" if volume.shear > 1e-3 else "scanner")
        header.set_sform(volume.affine, "scanner")
        header.set_xyzt_units("mm")
    header.set_data_dtype(dtype)
    return header
