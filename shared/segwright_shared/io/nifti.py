"""NIfTI-1 and NIfTI-2, and Analyze before them, plain or gzipped, whatever they are called."""

import io
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib
from nibabel.nifti1 import Nifti1Extension, Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError
from nibabel.spm2analyze import Spm2AnalyzeHeader
from nibabel.spm99analyze import SpmAnalyzeHeader
from nibabel.volumeutils import apply_read_scaling, array_to_file

from segwright_shared.atomic import staged
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.input_limits import check_geometry
from segwright_shared.io.masks.label_table import CARET_CODE, label_table, structures_in
from segwright_shared.io.masks.mask import Mask
from segwright_shared.io.members import Member
from segwright_shared.io.voxels import damage_refusal, read_voxels, volume_shape, voxel_file

GZIP_MAGIC = b"\x1f\x8b\x08"
MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # Metres and microns; every other code means millimetres.
TEMPLATE_CODES = (3, 4, 5)  # An sform with one of these is a registration, and may scale.
MAX_EXTENSION_BYTES = 2**26
LONGEST_ANALYZE_HEADER_BYTES = 1024
GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "dim_info", "toffset", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
DAMAGED: tuple[Any, ...]  # The stubs of isal declare its error as an instance.
DAMAGED = (EOFError, igzip.BadGzipFile, isal_zlib.error, HeaderDataError, ValueError, KeyError)


def read_nifti(member: Member) -> Volume:
    """Integers stay integers unless the header scales them, and NaN stays NaN."""
    name = member.shown
    with _opened(member, name) as stream:
        header, extensions = _read_header(stream, name)
        shape, affine = _shape(header, name), _affine(header, name)
        if header["magic"] == header.pair_magic:
            data = _read_pair(member, header, shape)
        else:
            data = _read_scaled(stream, header, shape, name)
    if structures := structures_in(extensions):
        return Mask(data, affine, header, structures=structures)
    return Volume(data, affine, header)


def read_analyze(member: Member) -> Volume:
    """As SPM reads it. The format does not say which way the patient lies."""
    with _opened(member, member.shown) as stream:
        header = Spm2AnalyzeHeader(stream.read(Nifti1Header.sizeof_hdr), check=False)
        shape = _shape(header, member.shown)
        header["pixdim"] = np.abs(header["pixdim"])
        check_geometry(affine := header.get_origin_affine(), member.shown)
        return Volume(_read_pair(member, header, shape), affine, is_oriented=False)


def is_nifti(head: bytes) -> bool:
    """Whether a file that starts so is for `read_nifti`, which explains any damage."""
    start = _start(head)
    if start is None or _header_class(start):
        return True
    return len(start) < Nifti1Header.sizeof_hdr and _starts_as_header(start)


def is_analyze(head: bytes) -> bool:
    start = _start(head) or b""
    return len(start) < LONGEST_ANALYZE_HEADER_BYTES and _starts_as_header(start)


def write_nifti(volume: Volume, path: Path) -> None:
    """Gzipped unless the name ends in .nii. The header that a volume came with is kept."""
    data = volume.data.view(np.uint8) if volume.data.dtype == bool else volume.data
    header = _header_for(volume, data.dtype)
    if isinstance(volume, Mask) and volume.structures:
        header.extensions.append(Nifti1Extension(CARET_CODE, label_table(volume.labels)))
    with staged(path) as draft, draft.open("wb") as file:
        plain = path.suffix.lower() == ".nii"
        with nullcontext(file) if plain else igzip.IGzipFile("", "wb", 1, file, 0) as stream:
            header.write_to(stream)
            array_to_file(data, stream, header.get_data_dtype(), offset=None, nan2zero=False)  # type: ignore[arg-type]


def _unpacked(file: IO[bytes]) -> AbstractContextManager[Any]:
    gzipped = file.read(3) == GZIP_MAGIC
    file.seek(0)
    return igzip.IGzipFile(fileobj=file, mode="rb") if gzipped else nullcontext(file)


@contextmanager
def _opened(member: Member, name: str) -> Iterator[Any]:
    with member.open() as file:
        try:
            with _unpacked(file) as stream, np.errstate(all="ignore"):
                yield stream
        except DAMAGED as error:
            raise damage_refusal(name, error) from None


def _start(head: bytes) -> bytes | None:
    """None where gzip finds damage."""
    try:
        with _unpacked(io.BytesIO(head)) as stream:
            return stream.read(LONGEST_ANALYZE_HEADER_BYTES)
    except DAMAGED:
        return None


def _header_class(start: bytes) -> type[Nifti1Header] | None:
    if start[344:348] in (b"n+1\0", b"ni1\0"):
        return Nifti1Header
    return Nifti2Header if start[4:8] in (b"n+2\0", b"ni2\0") else None


def _starts_as_header(start: bytes) -> bool:
    sizes = int.from_bytes(start[:4], "little"), int.from_bytes(start[:4], "big")
    return Nifti1Header.sizeof_hdr in sizes


def _read_header(stream: IO[bytes], name: str) -> tuple[Nifti1Header, bytes]:
    """Leaves the stream at the first voxel. Extensions may name a patient, and so come apart."""
    start = stream.read(Nifti1Header.sizeof_hdr)
    if not start:
        raise InputError(f"{name} is empty.")
    if (kind := _header_class(start)) is None:
        if len(start) < Nifti1Header.sizeof_hdr and _starts_as_header(start):
            raise EOFError
        raise InputError(f"{name} is not a NIfTI file.")
    block = start + stream.read(kind.sizeof_hdr - len(start))
    if len(block) < kind.sizeof_hdr:
        raise EOFError
    header = kind(block, check=False)
    if header["magic"] == header.pair_magic:
        return header, stream.read(MAX_EXTENSION_BYTES)
    offset = float(header["vox_offset"]) or kind.single_vox_offset
    if not kind.single_vox_offset <= offset <= MAX_EXTENSION_BYTES:
        raise HeaderDataError("vox_offset")
    return header, stream.read(int(offset) - kind.sizeof_hdr)


def _shape(header: SpmAnalyzeHeader, name: str) -> tuple[int, ...]:
    sizes = header.get_data_shape()
    if header["dim"][0] > 7:
        raise InputError(f"{name} is not a volume: its header gives the size {sizes}.")
    return volume_shape(sizes, name)


def _read_pair(member: Member, header: SpmAnalyzeHeader, shape: tuple[int, ...]) -> np.ndarray:
    name = f"{member.shown}'s voxel file"
    with _opened(voxel_file(member), name) as stream:
        if not 0 <= header["vox_offset"] <= MAX_EXTENSION_BYTES:
            raise HeaderDataError("vox_offset")
        stream.read(int(header["vox_offset"]))
        return _read_scaled(stream, header, shape, name)


def _read_scaled(
    stream: Any, header: SpmAnalyzeHeader, shape: tuple[int, ...], name: str
) -> np.ndarray:
    data = read_voxels(stream, header.get_data_dtype(), shape, name)
    slope, intercept = header.get_slope_inter()
    if slope is None or (slope == 1 and not intercept):
        return data
    scale = np.float32(slope), np.float32(intercept or 0)
    return apply_read_scaling(data.astype(np.float32), *scale)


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
