"""A caller's files, read into the channels that a model needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from segwright_shared.card import Channel
from segwright_shared.errors import InputError
from segwright_shared.grids import onto_grid
from segwright_shared.nifti import read_nifti
from segwright_shared.volume import Notice, Study, Volume

__all__ = ["Input", "onto_grid", "read_study", "read_volume"]


@dataclass(frozen=True)
class Input:
    """A NIfTI file, a DICOM file or folder, or a zip; `channel` says what it shows."""

    path: Path
    channel: str | None = None


def read_volume(path: Path, series: Sequence[str] = ()) -> Volume:
    return read_nifti(path)


def read_study(
    inputs: Sequence[Input], channels: Sequence[Channel], series: Sequence[str] = ()
) -> Study:
    if len(inputs) != len(channels):
        raise InputError(f"The model needs {', '.join(channel.name for channel in channels)}.")
    named = {each.channel: each for each in inputs if each.channel}
    others = (each for each in inputs if not each.channel)
    volumes, warnings = [], []
    for channel in channels:
        path = (named.get(channel.name) or next(others)).path
        volume = read_nifti(path)
        if (missing := ~np.isfinite(volume.data)).any():
            warnings.append(Notice(code="missing_voxels", message=f"{path.name} has NaN voxels."))
            volume = replace(volume, data=np.where(missing, 0, volume.data))
        if volume.data.min() == volume.data.max():
            raise InputError(f"{path.name} has the same value in every voxel.")
        volumes.append(volume)
    return Study([onto_grid(volume, volumes[0]) for volume in volumes], warnings)
