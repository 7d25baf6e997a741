"""The largest input that is read. Each limit is checked on headers, before any voxel."""

import math
from collections.abc import Sequence

import numpy as np

from segwright_shared.errors import InputError, TooLargeError

MAX_VOXELS = 2**30  # Four times a 512 x 512 x 1000 CT.
MAX_FILES = 50_000
MAX_UNPACKED_BYTES = 8 * 2**30
SPACING_RANGE_MM = (1e-4, 200.0)


def check_voxels(shape: Sequence[int], what: str) -> None:
    """Refuse an array of `shape`, phases included. `what` starts the message."""
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise TooLargeError(
            f"{what} has {' x '.join(map(str, shape))} voxels; the limit is {MAX_VOXELS:,} in all. "
            "Crop it, or check its header."
        )


def check_files(count: int, unpacked_bytes: int, what: str) -> None:
    if count > MAX_FILES:
        raise TooLargeError(
            f"{what} holds more than {MAX_FILES:,} files or frames. Send one study at a time."
        )
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise TooLargeError(
            f"{what} unpacks to more than {MAX_UNPACKED_BYTES // 2**30} GiB. "
            "Send only the series that the model needs."
        )


def check_geometry(affine: np.ndarray, what: str) -> None:
    """Refuse a grid that no scanner makes."""
    if not np.isfinite(affine).all():
        raise InputError(f"{what} has a position or spacing that is not a number.")
    spacing_mm = np.linalg.norm(affine[:3, :3], axis=0)
    least, most = SPACING_RANGE_MM
    if spacing_mm.min() < least or spacing_mm.max() > most:
        raise InputError(
            f"{what} has voxels of {' x '.join(f'{size:g}' for size in spacing_mm)} mm; "
            f"each side must be from {least:g} to {most:g} mm. Check its header and unit."
        )
    if abs(np.linalg.det(affine[:3, :3] / spacing_mm)) < 0.5:
        raise InputError(f"{what} has axes that are far from perpendicular. Check its header.")
