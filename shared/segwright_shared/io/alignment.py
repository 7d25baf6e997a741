"""Images as they were read, made into one study: finite, and on one rectangular grid."""

from dataclasses import replace

import numpy as np

from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import covered, onto_grid, reordered_like, straightened
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import ResultWarning, Study

MAX_SHEAR = 0.05  # Three degrees; less than that does not change what a network sees.
LEAST_COVER, FULL_COVER = 0.5, 0.9


def aligned(images: list[tuple[str, Volume]]) -> Study:
    """`images` are the channels in order, each with the name that messages give it."""
    warnings: list[ResultWarning] = []
    (_, first), *others = [(name, _finite(name, volume, warnings)) for name, volume in images]
    tilted = first if first.shear > MAX_SHEAR else None
    grid = straightened(first) if tilted else first
    channels = [grid]
    for name, volume in others:
        if len(volume.phases) != len(first.phases):
            raise InputError(
                f"{name} has {len(volume.phases)} phases, and {images[0][0]} has "
                f"{len(first.phases)}. All channels need the same number."
            )
        if len({volume.frame_of_reference, first.frame_of_reference} - {None}) > 1:
            volume = _registered(name, volume, first, warnings)
        if not volume.shares_grid(first):
            _check_cover(name, volume, first, warnings)
        channels.append(onto_grid(volume, grid))
    return Study(channels, warnings, tilted=tilted)


def as_phases(images: list[tuple[str, Volume]]) -> Volume:
    """One volume as it is; or several, each with its name, as the phases of a cine."""
    (first_name, first), *others = images
    phases = [first.data]
    for name, volume in others:
        try:
            if first.is_cine or volume.is_cine:
                raise InputError("one of them has several phases itself")
            phases.append(reordered_like(volume, first).data)
        except InputError as error:
            raise InputError(f"{name} cannot be another phase of {first_name}: {error}.") from None
    return replace(first, data=np.stack([each.T for each in phases]).T) if others else first


def _finite(name: str, volume: Volume, warnings: list[ResultWarning]) -> Volume:
    data = volume.data
    low, high = data.min(), data.max()
    if not max(abs(float(low)), abs(float(high))) < 1e30:  # Squares must fit in 64 bits too.
        missing = ~(np.abs(data) < 1e30)
        present = data[~missing]
        if not present.size:
            raise InputError(f"{name} has no voxel that is a number.")
        low, high = present.min(), present.max()
        volume = replace(volume, data=np.where(missing, min(low, 0), data))
        message = f"{name} has {missing.sum():,} NaN or infinite voxels, read as no signal."
        warnings.append(ResultWarning(code="missing_voxels", message=message))
    if low == high:
        raise InputError(
            f"{name} is constant: every voxel is {low:g}. There is nothing to segment."
        )
    return volume


def _registered(name: str, volume: Volume, first: Volume, warnings: list[ResultWarning]) -> Volume:
    from segwright_shared.geometry.registration import rigid_motion

    motion = rigid_motion(volume, first)
    centre = first.affine @ (*np.divide(first.shape, 2), 1)
    shift_mm = np.linalg.norm(motion @ centre - centre)
    turn_degrees = np.degrees(np.arccos(np.clip((np.trace(motion) - 2) / 2, -1, 1)))
    message = (
        f"{name} has another frame of reference, and was registered rigidly to the first channel: "
        f"moved by {shift_mm:.1f} mm and turned by {turn_degrees:.1f} degrees."
    )
    warnings.append(ResultWarning(code="registered", message=message))
    return replace(volume, affine=motion @ volume.affine)


def _check_cover(name: str, volume: Volume, first: Volume, warnings: list[ResultWarning]) -> None:
    tissue = first.phases[0] >= first.phases[0].mean()
    share = covered(volume, first)[tissue].mean()
    message = f"{name} covers {share:.0%} of the tissue in the first channel."
    if share < LEAST_COVER:
        raise InputError(f"{message} Check that both show one patient, in the same coordinates.")
    if share < FULL_COVER:
        warnings.append(ResultWarning(code="partial_cover", message=message))
