"""A file that has the phases of a cine where its slices should be. Only its pixels can tell."""

import numpy as np

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume

# As 1 - correlation: two phases of a slice differ by at most 0.2, and some two slices of a stack
# by at least 0.54, in 160 patients of ACDC and M&Ms.
SAME_PLANE = 0.35
OTHER_SCAN = 0.3  # In the median slice: at most 0.16 for one patient, and about 0.8 for two.
RETURN_SHARE = 0.7  # A beat ends nearer to its start than this share of its widest difference.
LEAST_PHASES = 8
BLOCK_PIXELS = 4  # Averaging over blocks takes out noise.
MOST_PLANES = 200


def check_time_axis(name: str, volume: Volume) -> None:
    """For an image that should be a stack of slices through the heart."""
    axis = int(np.argmin(volume.shape))
    planes = np.moveaxis(volume.data, axis, 2)
    count = planes.shape[2]
    if count < 2 or min(planes.shape[:2]) < 8 * BLOCK_PIXELS:
        return
    if volume.is_cine:
        across = _differences(planes[..., planes.shape[3] // 2]).max()
        if across < SAME_PLANE < _differences(planes[:, :, count // 2]).max():
            raise InputError(
                f"{name} seems to have its {count} phases on a spatial axis, and its "
                f"{planes.shape[3]} slices on the fourth. Save it as (x, y, slice, phase), with "
                "the distance between its slices."
            )
    elif count >= LEAST_PHASES:
        differences = _differences(planes)
        if 1e-4 < differences.max() < SAME_PLANE and (
            differences[:2, -1].min() < RETURN_SHARE * differences.max()
        ):
            raise InputError(
                f"{name} seems to be {count} phases of one slice: all its planes show the same "
                "place. Send the whole short-axis stack, as (x, y, slice, phase)."
            )


def check_same_slices(name: str, pair: Volume) -> None:
    """For two files that were given as the phases of one heart."""
    slices = np.moveaxis(pair.data, pair.slice_axis, 0)
    if min(slices.shape[1:3]) < 8 * BLOCK_PIXELS:
        return
    if np.median(np.nan_to_num([_differences(each)[0, 1] for each in slices])) > OTHER_SCAN:
        raise InputError(
            f"{name} do not show the same slices, so they cannot be one patient's end-diastole "
            "and end-systole. Send each scan on its own."
        )


def _differences(planes: np.ndarray) -> np.ndarray:
    """1 - correlation, between every two planes of (x, y, n). NaN where one is blank."""
    planes = planes[..., :: -(-planes.shape[2] // MOST_PLANES)]
    x, y = (size // BLOCK_PIXELS for size in planes.shape[:2])
    blocks = planes[: x * BLOCK_PIXELS, : y * BLOCK_PIXELS].astype(np.float32)
    means = blocks.reshape(x, BLOCK_PIXELS, y, BLOCK_PIXELS, -1).mean(axis=(1, 3))
    with np.errstate(all="ignore"):
        return 1 - np.atleast_2d(np.corrcoef(means.reshape(x * y, -1).T))
