"""A stack's voxels, and the record of which image each slice came from."""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.dicom.grouping import grouped
from segwright_shared.io.dicom.header import read_header
from segwright_shared.io.dicom.pixels import read_pixels
from segwright_shared.io.dicom.stack import Stack
from segwright_shared.limits import check_geometry, check_voxels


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


def read_stack(stack: Stack) -> DicomVolume:
    """(column, row, slice), and phase for a cine. Values are rescaled slice by slice."""
    what = f"Series {stack.number} in {stack.first.instance.member.within}"
    if stack.fault:
        raise InputError(f"{what} {stack.fault}")
    shape = (*stack.first.plane.size, len(stack.slices), stack.phases)
    check_voxels(shape, what)
    check_geometry(stack.affine, what)
    data: np.ndarray = np.empty(shape, _dtype(stack), order="F")
    places = [(k, phase) for k in range(shape[2]) for phase in range(shape[3])]
    for in_one_file in grouped(places, lambda place: stack.slices[place[0]][place[1]].instance):
        pixels = None
        for k, phase in in_one_file:
            frame = stack.slices[k][phase]
            pixels = read_pixels(frame.instance) if pixels is None else pixels
            plane = data[:, :, k, phase].T
            plane[...] = pixels[frame.index]
            if frame.rescale != (1, 0):
                with np.errstate(all="ignore"):
                    plane *= frame.rescale[0]
                    plane += frame.rescale[1]
    attributes, _ = read_header(stack.first.instance.member)
    data = data if shape[3] > 1 else data[..., 0]
    return DicomVolume(data, stack.affine, stack=stack, attributes=attributes)


def _dtype(stack: Stack) -> type:
    """16 bits where every frame's values fit as they are, which halves the memory of MRI."""
    frames = stack.frames
    storages = {frame.instance.storage for frame in frames}
    signs = {storage.signed for storage in storages}
    is_narrow = all(storage.bits <= 16 for storage in storages) and len(signs) == 1
    if not is_narrow or any(frame.rescale != (1, 0) for frame in frames):
        return np.float32
    return np.int16 if signs == {True} else np.uint16
