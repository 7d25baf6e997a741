"""A stack's voxels, and the record of which image each slice came from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.input_limits import check_geometry, check_voxels
from segwright_shared.io.dicom.frames import Frame
from segwright_shared.io.dicom.grouping import grouped
from segwright_shared.io.dicom.header import read_header
from segwright_shared.io.dicom.pixels import read_pixels
from segwright_shared.io.dicom.stack import Stack


@dataclass(frozen=True, eq=False, kw_only=True)
class DicomVolume(Volume):
    """A volume, or a mask on its grid, that can cite the images that it was read from.

    `attributes` are the first image's, without its pixels.
    """

    stack: Stack
    attributes: Dataset

    @property
    def slice_axis(self) -> int:
        return 2

    @property
    def frame_of_reference(self) -> str:
        return self.stack.first.frame_of_reference


def read_stack(stack: Stack, phase: int | None = None) -> DicomVolume:
    """(column, row, slice) on the stack's grid, and for a cine all its phases or just `phase`."""
    what = f"Series {stack.number} in {stack.first.instance.member.within}"
    if stack.fault:
        raise InputError(f"{what} {stack.fault}")
    grid, phases = stack.grid, range(stack.phases) if phase is None else [phase]
    check_voxels((*grid.plane.size, max(grid.shape[2], len(stack.slices)), len(phases)), what)
    check_geometry(stack.affine, what)
    shape = (*grid.plane.size, len(stack.slices), len(phases))
    data: np.ndarray = np.empty(shape, _dtype(stack), order="F")
    frames = [stack.frames_at(each) for each in phases]
    for k, n, frame, values in _values(frames):
        to_frame = grid.to_frame(frame, k)
        data[:, :, k, n] = values if to_frame is None else _moved(values, to_frame, grid.plane.size)
    if not grid.is_even:
        data = _between_slices(data, grid.sources)
    attributes, _ = read_header(stack.first.instance.member)
    data = data if len(phases) > 1 else data[..., 0]
    return DicomVolume(data, stack.affine, stack=stack, attributes=attributes)


def _values(phases: list[list[Frame]]) -> Iterator[tuple[int, int, Frame, np.ndarray]]:
    """Each frame's slice, phase and rescaled (column, row) values. A file is decoded once."""
    places = [(k, n, frame) for n, frames in enumerate(phases) for k, frame in enumerate(frames)]
    for in_one_file in grouped(places, lambda place: place[2].instance):
        pixels = read_pixels(in_one_file[0][2].instance)
        for k, n, frame in in_one_file:
            values = pixels[frame.index].T
            if frame.rescale != (1, 0):
                with np.errstate(all="ignore"):
                    values = values.astype(np.float32) * frame.rescale[0] + frame.rescale[1]
            yield k, n, frame, values


def _moved(values: np.ndarray, to_frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """By cubic splines, which keep a slice as sharp as its neighbours. Outside it is no signal."""
    from scipy import ndimage

    low = float(values.min())
    moved = ndimage.affine_transform(
        values.astype(np.float32), to_frame, output_shape=size, mode="grid-constant", cval=low
    )
    return moved.clip(low)


def _between_slices(data: np.ndarray, sources: np.ndarray) -> np.ndarray:
    even = np.empty((*data.shape[:2], len(sources), data.shape[3]), np.float32, order="F")
    for j, source in enumerate(sources):
        k, share = int(source), np.float32(source % 1)
        even[:, :, j] = data[:, :, k] * (1 - share) + data[:, :, k + (share > 0)] * share
    return even


def _dtype(stack: Stack) -> type:
    """16 bits where every frame's values fit as they are, which halves the memory of MRI."""
    frames = stack.frames
    storages = {frame.instance.storage for frame in frames}
    signs = {storage.signed for storage in storages}
    is_narrow = all(storage.bits <= 16 for storage in storages) and len(signs) == 1
    is_moved = any(stack.grid.to_frame(f, k) is not None for k, f in enumerate(stack.grid.frames))
    if is_moved or not is_narrow or any(frame.rescale != (1, 0) for frame in frames):
        return np.float32
    return np.int16 if signs == {True} else np.uint16
