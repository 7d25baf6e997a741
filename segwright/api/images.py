"""Images that a Python caller holds in memory. They are read as their files would be."""

import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.spatialimages import SpatialImage
from numpy.typing import ArrayLike

from segwright_shared.errors import InputError
from segwright_shared.io.inputs import Input

Image = Any
"""A path, a nibabel or SimpleITK image, an array, or an array and its affine as a pair."""
Images = Image | Sequence[Image] | Mapping[str, Image]


def listed(given: Images) -> list[tuple[str | None, Image]]:
    """Each image, after the name of its channel if it was given one."""
    if isinstance(given, Mapping):
        return list(given.items())
    is_one = isinstance(given, str) or _is_pair(given) or not isinstance(given, Sequence)
    if not (is_one or given):
        raise InputError("Give at least one image.")
    return [(None, each) for each in ([given] if is_one else given)]


def first_image(given: Images, channel: str) -> Image:
    """The one that gives this channel, if they are named."""
    images = listed(given)
    return next(
        (x for name, x in images if str(name).casefold() == channel.casefold()), images[0][1]
    )


@contextmanager
def as_inputs(
    given: Images, affine: ArrayLike | None = None, noun: str = "image"
) -> Iterator[list[Input]]:
    """What is in memory lies in a temporary file meanwhile. `affine` is that of any bare array."""
    images = listed(given)
    with ExitStack() as stack:
        inputs = []
        for number, (channel, image) in enumerate(images, 1):
            if isinstance(image, str | PathLike):
                inputs.append(Input(Path(image), channel) if channel else Input.parse(image))
                continue
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            path = Path(folder, f"{noun}{f'-{number}' * (len(images) > 1)}.nii")
            _save((image, affine) if isinstance(image, np.ndarray) else image, path)
            inputs.append(Input(path, channel))
        yield inputs


def like(given: Image, mask: np.ndarray, affine: np.ndarray) -> Image:
    """The mask as the same kind of thing as `given`; for a path, as a nibabel image."""
    if isinstance(given, np.ndarray) or _is_pair(given):
        return mask
    if _is_simpleitk(given):
        import SimpleITK

        image = SimpleITK.GetImageFromArray(mask.T, isVector=False)
        for field in ("Origin", "Spacing", "Direction"):
            value = np.reshape(getattr(given, f"Get{field}")(), (given.GetDimension(), -1))
            getattr(image, f"Set{field}")(_fitted(value, mask.ndim, field).ravel().tolist())
        return image
    if isinstance(given, nibabel.Nifti1Pair):
        return type(given)(mask, given.affine, given.header, dtype=mask.dtype)
    return nibabel.Nifti1Image(mask, affine)


def _fitted(value: np.ndarray, axes: int, field: str) -> np.ndarray:
    """A 2D image's mask has three axes, and so has that of one whose fourth holds channels."""
    whole = {"Origin": np.zeros((4, 1)), "Spacing": np.ones((4, 1)), "Direction": np.eye(4)}[field]
    whole[: value.shape[0], : value.shape[1]] = value
    return whole[:axes, :axes]


def _is_pair(given: object) -> bool:
    return (
        isinstance(given, tuple | list)
        and len(given) == 2
        and isinstance(given[0], np.ndarray)
        and np.ndim(given[1]) == 2
    )


def _is_simpleitk(given: object) -> bool:
    """Whoever has one has imported it, and it is slow to import."""
    return "SimpleITK" in sys.modules and isinstance(given, sys.modules["SimpleITK"].Image)


def _save(image: Image, path: Path) -> None:
    if _is_simpleitk(image):
        if image.GetNumberOfComponentsPerPixel() > 1:
            raise InputError("A SimpleITK image must have one value a voxel. Give each channel.")
        sys.modules["SimpleITK"].WriteImage(image, str(path))
    elif isinstance(image, SpatialImage):
        header = image.header if isinstance(image, nibabel.Nifti1Pair) else None
        _nifti(np.asanyarray(image.dataobj), image.affine, header).to_filename(path)
    elif _is_pair(image):
        _nifti(*image).to_filename(path)
    else:
        raise InputError(
            f"A {type(image).__name__} is not an image. Give a path, a nibabel or SimpleITK image, "
            "or a NumPy array with its affine."
        )


def _nifti(data: np.ndarray, affine: ArrayLike | None, header: Any = None) -> nibabel.Nifti1Image:
    matrix = np.asarray(affine, float)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or not np.linalg.det(matrix[:3, :3]):
        raise InputError(
            "An array needs its affine: the 4 x 4 matrix from its indices to RAS millimetres."
        )
    if data.dtype.kind not in "biuf" or not 2 <= data.ndim <= 7:
        raise InputError(f"An array of {data.dtype} with {data.ndim} axes is not a volume.")
    stored = {"b1": "u1", "f2": "f4"}.get(data.dtype.str[1:], data.dtype)
    kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    return kind(data.astype(stored, copy=False), matrix, header, dtype=stored)
