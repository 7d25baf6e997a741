"""Read one case, and refuse it unless it can be trained on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.datasets.partial import Reference
from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import onto_grid, padded_like
from segwright_shared.geometry.volume import Volume
from segwright_shared.labels import mask_dtype


class CheckedCase(NamedTuple):
    """`images` is (channels, i, j, k), on the mask's grid."""

    id: str
    images: np.ndarray
    mask: Reference


def checked_cases(raw: RawDataset, case: RawCase) -> Iterator[CheckedCase]:
    """The case itself, or one for each phase of a cine that is drawn."""
    volumes, mask = case.read()
    names = [channel.name for channel in raw.channels]
    if len(volumes) != len(names):
        raise InputError(f"it has {len(volumes)} channels, not {len(names)} ({', '.join(names)})")
    if unlike := {len(volume.phases) for volume in volumes} - {len(mask.phases)}:
        raise InputError(
            f"its mask has four axes, with {len(mask.phases)} phases, "
            f"and its image has {min(unlike)}"
        )
    try:
        mask = padded_like(mask, volumes[0])
    except InputError as error:
        raise InputError(f"its mask does not match its image: {error}") from None
    drawn = [n for n, values in enumerate(mask.phases) if not mask.is_cine or values.any()]
    if not drawn:
        raise InputError("none of its mask's phases is drawn")
    for n in drawn:
        phases = [Volume(volume.phases[n], volume.affine) for volume in volumes]
        images = [_checked_image(x, phases[0], name) for x, name in zip(phases, names, strict=True)]
        id = f"{case.id}_phase{n + 1:02}" if mask.is_cine else case.id
        yield CheckedCase(id, np.stack(images), _checked_mask(mask.phases[n], mask, raw, case))


def _checked_image(volume: Volume, grid: Volume, name: str) -> np.ndarray:
    data = volume.data
    if data.dtype.kind == "f":
        finite = np.isfinite(data)
        no_signal = data[finite].min(initial=0)
        data = np.where(finite, data, no_signal).astype(np.float32)
    if volume is not grid:
        data = onto_grid(Volume(data, volume.affine), grid).data
    if data.min() == data.max():
        raise InputError(f"its {name} image is constant, or lies outside the first image")
    return data


def _checked_mask(values: np.ndarray, grid: Volume, raw: RawDataset, case: RawCase) -> Reference:
    """In the narrowest type that holds the dataset's labels."""
    found = np.unique(values[values != 0]).astype(float)
    if not np.allclose(found, np.round(found), rtol=0, atol=0.01):
        raise InputError("its mask holds values that are not whole numbers")
    declared = [0] + [label.value for label in raw.labels]
    if undeclared := sorted({round(v, 0) for v in found.tolist()} - {*declared, case.unlabelled}):
        listed = ", ".join(f"{value:g}" for value in undeclared[:8])
        raise InputError(f"its mask holds {listed}, where the declared labels are {declared}")
    values = np.round(values) if values.dtype.kind == "f" else values
    unlabelled = values == case.unlabelled if case.unlabelled in found.round().tolist() else None
    values = values if unlabelled is None else np.where(unlabelled, 0, values)
    return Reference(values.astype(mask_dtype(raw.labels)), grid.affine, unlabelled=unlabelled)
