"""Moving voxels between grids, in patient coordinates."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.input_limits import check_voxels


def onto_grid(volume: Volume, grid: Volume, *, nearest: bool = False) -> Volume:
    """Resample linearly, or by `nearest` voxel for a mask. A fourth axis is kept.

    What lies outside the volume gets its least value.
    """
    if volume.shares_grid(grid):
        return replace(grid, data=volume.data)
    from scipy import ndimage

    to_volume = np.linalg.solve(volume.affine, grid.affine)
    outside = ~covered(volume, grid)
    parts = []
    for part in volume.phases:
        moved = ndimage.affine_transform(
            part,
            to_volume,
            output_shape=grid.shape,
            output=part.dtype if nearest else np.float32,
            order=0 if nearest else 1,
            mode="nearest",
        )
        moved[outside] = 0 if nearest else part.min()
        parts.append(moved)
    return replace(grid, data=np.stack(parts, axis=3) if volume.is_cine else parts[0])


def covered(volume: Volume, grid: Volume) -> np.ndarray:
    """Which voxels of `grid` have their centre inside `volume`."""
    to_volume = np.linalg.solve(volume.affine, grid.affine).astype(np.float32)
    i, j, k = (axis.astype(np.float32) for axis in np.indices(grid.shape, sparse=True))
    inside = np.ones(grid.shape, bool)
    for row, size in zip(to_volume[:3], volume.shape, strict=True):
        inside &= (
            np.abs(row[0] * i + row[1] * j + (row[2] * k + row[3] - (size - 1) / 2)) <= size / 2
        )
    return inside


def straightened(volume: Volume) -> Volume:
    """A sheared volume on a rectangular grid that holds all of it, with the same slice planes."""
    directions, upper = np.linalg.qr(volume.affine[:3, :3])
    affine = volume.affine.copy()
    affine[:3, :3] = directions * np.diag(upper)
    corners = np.array(list(itertools.product(*((0, size - 1) for size in volume.shape))))
    reach = (corners @ np.linalg.solve(affine, volume.affine)[:3, :3].T).round(3)
    low, high = np.floor(reach.min(axis=0)), np.ceil(reach.max(axis=0))
    affine[:3, 3] += affine[:3, :3] @ low
    shape = tuple(int(size) for size in high - low + 1)
    check_voxels((*shape, len(volume.phases)), "The straightened image")
    return onto_grid(volume, Volume(np.broadcast_to(0, shape), affine))


def reordered_like(volume: Volume, grid: Volume) -> Volume:
    """`volume` in the axis order of `grid`. Their voxels must lie in the same places."""
    to_volume = np.linalg.inv(volume.affine) @ grid.affine
    axes = np.abs(to_volume[:3, :3]).argmax(axis=0)
    if sorted(axes) == [0, 1, 2]:
        backwards = to_volume[axes, range(3)] < 0
        last = np.array(grid.shape) - 1
        corners = np.array(list(itertools.product((0, 1), repeat=3))) * np.maximum(last, 1)
        found = (corners @ to_volume[:3, :3].T + to_volume[:3, 3])[:, axes]
        aligned = np.allclose(found, np.where(backwards, last - corners, corners), atol=0.02)
        data = np.flip(np.moveaxis(volume.data, axes, range(3)), tuple(np.flatnonzero(backwards)))
        if aligned and data.shape[:3] == grid.shape:
            return replace(grid, data=data)
    raise InputError(f"it lies on the grid {_grid_text(volume)}, not on {_grid_text(grid)}")


def padded_like(mask: Volume, grid: Volume) -> Volume:
    """As `reordered_like`, but a mask that was cropped from the grid is padded with zeros.

    A smaller mask that starts at the grid's own corner has more likely lost its place.
    """
    low, high = _reach(mask, grid)
    is_cropped = (low >= 0).all() and (high <= grid.shape).all() and (high - low < grid.shape).any()
    if is_cropped and not np.allclose(mask.affine[:3, 3], grid.affine[:3, 3], atol=0.01):
        with suppress(InputError):
            part = reordered_like(mask, _cut(grid, low, high)).data
            margins = [*zip(low, grid.shape - high, strict=True), (0, 0)][: part.ndim]
            return replace(grid, data=np.pad(part, margins))
    return reordered_like(mask, grid)


def enclosing(grids: Sequence[Volume]) -> Volume:
    """The first grid, grown to hold the others."""
    lows, highs = zip(*(_reach(each, grids[0]) for each in grids), strict=True)
    return _cut(grids[0], np.array(lows).min(axis=0), np.array(highs).max(axis=0))


def _reach(volume: Volume, grid: Volume) -> tuple[np.ndarray, np.ndarray]:
    """The first indices of `grid` that hold a voxel of `volume`, and those after the last."""
    corners = np.array(list(itertools.product(*((0, size - 1) for size in volume.shape), [1])))
    indices = (corners @ np.linalg.solve(grid.affine, volume.affine).T)[:, :3].round().astype(int)
    return indices.min(axis=0), indices.max(axis=0) + 1


def _cut(grid: Volume, low: np.ndarray, high: np.ndarray) -> Volume:
    affine = grid.affine.copy()
    affine[:, 3] = grid.affine @ (*low, 1)
    check_voxels(shape := (high - low).tolist(), "The grid that holds both masks")
    return Volume(np.broadcast_to(0, shape), affine)


def _grid_text(volume: Volume) -> str:
    shape = " x ".join(map(str, volume.shape))
    steps, origin = (np.round(a, 3) + 0.0 for a in (volume.affine[:3, :3].T, volume.affine[:3, 3]))
    return f"[{shape} voxels, first at {origin.tolist()} mm, steps {steps.tolist()} mm]"
