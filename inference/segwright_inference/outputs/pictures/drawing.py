"""One slice with its mask's outline, in true proportions and as radiologists look at it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from segwright_shared.geometry.volume import Volume
from segwright_shared.labels import Label

COLOURS = (  # Okabe and Ito's, which colour-blind readers can tell apart.
    (86, 180, 233),
    (0, 200, 140),
    (230, 120, 0),
    (240, 228, 66),
    (204, 121, 167),
    (0, 114, 178),
    (213, 60, 30),
)
FILL_OPACITY = 170
# By the patient axis across the slices: what points down and to the right, in RAS.
VIEWS = np.array([[(0, 0, -1), (0, -1, 0)], [(0, 0, -1), (-1, 0, 0)], [(0, -1, 0), (-1, 0, 0)]])


def colour(place: int) -> tuple[int, int, int]:
    """That of the label at this place among the scored ones."""
    return COLOURS[place % len(COLOURS)]


def grey_window(image: Volume) -> tuple[float, float]:
    low, high = np.percentile(image.phases[0][::3, ::3], (0.5, 99.5))
    return (low, high) if high > low else (image.data.min(), image.data.max())


def draw_slice(
    image: Volume,
    mask: Volume,
    labels: Sequence[Label],
    index: int | None = None,
    *,
    phase: int = 0,
    size_px: int = 512,
    window: tuple[float, float] | None = None,
) -> Image.Image:
    """Slice `index` along `image.slice_axis`; by default the one with most of the mask."""
    values, marks = (np.moveaxis(v.phases[phase], image.slice_axis, 0) for v in (image, mask))
    if index is None:
        areas = np.count_nonzero(marks, axis=(1, 2))
        index = int(areas.argmax()) if areas.any() else len(areas) // 2
    (plane, extent_mm), (marked, _) = _upright(values[index], image), _upright(marks[index], image)
    height, width = np.maximum(1, np.round(extent_mm / extent_mm.max() * size_px)).astype(int)
    low, high = map(float, window or grey_window(image))
    grey = np.clip((plane.astype(np.float32) - low) * (255 / (high - low or 1)), 0, 255)
    picture = Image.fromarray(grey.astype(np.uint8)).resize(
        (width, height), Image.Resampling.BILINEAR
    )
    picture = picture.convert("RGB")
    for place, label in enumerate(labels):
        if (inside := marked == label.value).any():
            picture.paste(colour(place), mask=_outline(inside, picture.size))
    return picture


def fill_slice(picture: Image.Image, marks: Volume, index: int, fill: tuple[int, int, int]) -> None:
    """Tint a picture from `draw_slice` wherever `marks` is true."""
    plane, _ = _upright(np.moveaxis(marks.data, marks.slice_axis, 0)[index], marks)
    opacity = Image.fromarray(plane * np.uint8(FILL_OPACITY))
    picture.paste(fill, mask=opacity.resize(picture.size, Image.Resampling.NEAREST))


def _upright(plane: np.ndarray, image: Volume) -> tuple[np.ndarray, np.ndarray]:
    """The plane as (down, right), and its extent in mm. DICOM is shown as its images are."""
    axes = [axis for axis in range(3) if axis != image.slice_axis]
    extent_mm = np.array(plane.shape) * image.spacing_mm[axes]
    if image.is_dicom:
        return plane.T, extent_mm[::-1]
    directions = (image.affine[:3, :3] / image.spacing_mm).T
    fit = directions[axes] @ VIEWS[np.abs(directions[image.slice_axis]).argmax()].T
    if np.abs(fit[::-1]).trace() > np.abs(fit).trace():
        plane, extent_mm, fit = plane.T, extent_mm[::-1], fit[::-1]
    return np.flip(plane, tuple(np.flatnonzero(fit.diagonal() < 0))), extent_mm


def _outline(inside: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """A picture smaller than the slice still shows every marked voxel."""
    shrinks = size[0] < inside.shape[1] or size[1] < inside.shape[0]
    resampling = Image.Resampling.BOX if shrinks else Image.Resampling.NEAREST
    grown = np.pad(
        np.asarray(Image.fromarray(inside * np.uint8(255)).resize(size, resampling)) > 0, 1
    )
    core = grown[:-2, 1:-1] & grown[2:, 1:-1] & grown[1:-1, :-2] & grown[1:-1, 2:]
    return Image.fromarray(grown[1:-1, 1:-1] & ~core)
