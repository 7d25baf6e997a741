"""Read one case, and refuse it unless it can be trained on."""

import numpy as np

from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import onto_grid, reordered_like
from segwright_shared.geometry.volume import Volume


def checked_case(raw: RawDataset, case: RawCase) -> tuple[np.ndarray, Volume]:
    """The images as (channels, i, j, k), and the uint8 mask, all on the first image's grid."""
    volumes, mask = case.read()
    names = [channel.name for channel in raw.channels]
    if len(volumes) != len(names):
        raise InputError(f"it has {len(volumes)} channels, not {len(names)} ({', '.join(names)})")
    images = [_checked_image(v, volumes[0], name) for v, name in zip(volumes, names, strict=True)]
    if mask.is_cine:
        raise InputError("its mask has four axes, not three")
    try:
        mask = reordered_like(mask, volumes[0])
    except InputError as error:
        raise InputError(f"its mask does not match its image: {error}") from None
    return np.stack(images), Volume(_checked_labels(mask.data, raw), mask.affine)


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


def _checked_labels(values: np.ndarray, raw: RawDataset) -> np.ndarray:
    found = np.unique(values[values != 0]).astype(float)
    if not np.allclose(found, np.round(found), rtol=0, atol=0.01):
        raise InputError("its mask holds values that are not whole numbers")
    declared = [0] + [label.value for label in raw.labels]
    if undeclared := sorted({round(v, 0) for v in found.tolist()} - set(declared)):
        listed = ", ".join(f"{value:g}" for value in undeclared[:8])
        raise InputError(f"its mask holds {listed}, where the declared labels are {declared}")
    return (np.round(values) if values.dtype.kind == "f" else values).astype(np.uint8)
