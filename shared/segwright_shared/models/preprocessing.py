"""A study as the network sees it. Training and serving both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from segwright_shared.channels import Intensities
from segwright_shared.geometry.bounds import Box
from segwright_shared.geometry.boxes import grown, relative, shape_of, slabs
from segwright_shared.geometry.orientation import Orientation
from segwright_shared.geometry.resampling import reach, resample, whole
from segwright_shared.geometry.volume import Volume
from segwright_shared.input_limits import check_voxels
from segwright_shared.models.inference_config import Preprocessing

# Resampling blurs, so an axis is left alone when its spacing is within this factor of the card's.
NEAR_ENOUGH = 1.02
NEAR_ENOUGH_THICK = 2.5
SAMPLED_VOXELS = 50_000
SLAB_VOXELS = 2**23
SOFT_TISSUE_LEVEL_HU, SOFT_TISSUE_WIDTH_HU = 40, 400
EVEN_STEPS = 0.5
BRIGHTEST_TISSUES = 3
"""Fat, and whatever else is over so many times as bright as the main tissue, is clipped."""


@dataclass(frozen=True)
class Grid:
    """A scan's own grid and the network's, both in (z, y, x) order.

    A slice's context is taken from every `context_step`th of the network's slices.
    """

    orientation: Orientation
    native_shape: tuple[int, ...]
    native_spacing_mm: np.ndarray
    shape: tuple[int, ...]
    context_step: int = 1

    @classmethod
    def of(cls, volume: Volume, preprocessing: Preprocessing) -> Self:
        orientation = Orientation.of(volume.affine, preprocessing.thick_slices)
        native = tuple(volume.shape[axis] for axis in orientation.axes)
        spacing_mm = volume.spacing_mm[list(orientation.axes)]
        shape = []
        for axis, wanted_mm in enumerate(preprocessing.spacing_mm):
            zoom = spacing_mm[axis] / wanted_mm if wanted_mm else 1
            near = NEAR_ENOUGH_THICK if axis == 0 and preprocessing.thick_slices else NEAR_ENOUGH
            kept = 1 / near < zoom < near or (axis == 0 and preprocessing.context_mm and zoom > 1)
            shape.append(native[axis] if kept else max(1, round(native[axis] * zoom)))
        check_voxels(tuple(shape), "The image, resampled to the model's spacing,")
        step = round((preprocessing.context_mm or 0) * shape[0] / (native[0] * spacing_mm[0]))
        return cls(orientation, native, spacing_mm, tuple(shape), max(step, 1))

    @property
    def spacing_mm(self) -> np.ndarray:
        return self.native_spacing_mm * self.native_shape / self.shape

    def native_box(self, box: Box) -> Box:
        """The scan's voxels whose centres lie in a box of the network's grid."""
        zooms = np.divide(self.native_shape, self.shape)
        return tuple(
            slice(round(span.start * zoom), max(round(span.stop * zoom), 1))
            for span, zoom in zip(box, zooms, strict=True)
        )

    def covering_box(self, native_box: Box) -> Box:
        """The voxels of the network's grid that a box of the scan's touches."""
        return tuple(
            slice(span.start * size // native, -(-span.stop * size // native))
            for span, size, native in zip(native_box, self.shape, self.native_shape, strict=True)
        )

    def to_native(self, array: np.ndarray, box: Box, native_box: Box) -> np.ndarray:
        return resample(array, box, self.shape, native_box, self.native_shape)


def intensities_of(
    images: Sequence[np.ndarray], grid: Grid, preprocessing: Preprocessing
) -> list[Intensities]:
    """What each channel is normalised by: the dataset's values, or else the image's own."""
    clipped = partial(measure_intensities, clip_percent=preprocessing.clip_percent)
    measure = measure_tissue if preprocessing.by_tissue else clipped
    return [
        channel.intensities or measure(sample_of(grid.orientation.to_network(image)))
        for image, channel in zip(images, preprocessing.channels, strict=True)
    ]


def preprocess(
    images: Sequence[np.ndarray],
    grid: Grid,
    preprocessing: Preprocessing,
    box: Box | None = None,
    intensities: Sequence[Intensities] = (),
) -> np.ndarray:
    """One (i, j, k) array per channel, as float32 (channels, z, y, x) within `box`.

    A caller who asks for many boxes passes `intensities_of` the images.
    """
    box = box or whole(grid.shape)
    scales = intensities or intensities_of(images, grid, preprocessing)
    channels = np.empty((len(images), *shape_of(box)), np.float32)
    shrinkage = max(np.divide(grid.native_shape, grid.shape).prod(), 1)
    for index, (image, scale) in enumerate(zip(images, scales, strict=True)):
        windowed = (
            preprocessing.soft_tissue_window and preprocessing.channels[index].modality == "CT"
        )
        for slab in slabs(box, SLAB_VOXELS / shrinkage):
            channels[index][relative(slab, box)] = _normalised(image, scale, windowed, grid, slab)
    if sigma := preprocessing.high_pass_sigma:
        from scipy.ndimage import gaussian_filter

        both = [*channels, *(channel - gaussian_filter(channel, sigma) for channel in channels)]
        return np.stack([(channel - channel.mean()) / (channel.std() or 1) for channel in both])
    return channels


def with_context(image: np.ndarray, context: int, step: int = 1) -> np.ndarray:
    """A view of (channels, z, y, x) as (channels, neighbours, z, y, x); past the ends, zeros."""
    if span := context * step:
        image = np.pad(image, ((0, 0), (span, span), (0, 0), (0, 0)))
    return np.moveaxis(sliding_window_view(image, 2 * span + 1, axis=1)[..., ::step], -1, 1)


def measure_intensities(values: np.ndarray, clip_percent: float) -> Intensities:
    low, high = np.percentile(values, (clip_percent, 100 - clip_percent))
    if low == high:  # Nearly all background: the few other voxels are the signal.
        low, high = values.min(), values.max()
    clipped = np.clip(values, low, high)
    return Intensities(low=low, high=high, mean=clipped.mean(), deviation=clipped.std() or 1)


def measure_tissue(sample: np.ndarray) -> Intensities:
    """The main tissue is the mode of the voxels that are like their neighbours, to 5 %.

    Noise and scalp are not, so it is the same with more or less air or head around a brain.
    The highest value is left out, since an image may saturate there.
    """
    air = np.percentile(sample, 1)
    is_signal = (sample > air) & (sample < sample.max())
    if not is_signal.any():
        return measure_intensities(sample, 0)
    signal = np.maximum(sample - air, 1e-4 * (sample.max() - air))
    logs = np.log(signal)
    steps = sum(np.abs(logs - np.roll(logs, n, axis)) for n in (-1, 1) for axis in (1, 2))
    weights = np.sqrt(signal) * np.exp(-steps / EVEN_STEPS) * is_signal
    counts = np.bincount(np.int_((logs - logs.min()) * 100 + 0.5).ravel(), weights.ravel())
    density = np.convolve(counts, np.exp(-0.5 * np.linspace(-3, 3, 31) ** 2))[15:-15]
    tissue = np.exp(logs.min() + density.argmax() / 100)
    return Intensities(low=air, high=air + BRIGHTEST_TISSUES * tissue, mean=air, deviation=tissue)


def sample_of(image: np.ndarray) -> np.ndarray:
    stride = max(1, int((image.size / SAMPLED_VOXELS) ** 0.5))
    sample = image[:, ::stride, ::stride].astype(np.float64, order="C")
    return sample if sample.min() < sample.max() else image.astype(np.float64, order="C")


def _normalised(
    image: np.ndarray, scale: Intensities, windowed: bool, grid: Grid, box: Box
) -> np.ndarray:
    margin = reach(grid.native_shape, grid.shape)
    needed = grown(grid.native_box(box), margin + (margin > 0), whole(grid.native_shape))
    values = grid.orientation.to_network(image)[needed].astype(np.float32, order="C")
    np.clip(values, scale.low, scale.high, out=values)
    if windowed:
        half = SOFT_TISSUE_WIDTH_HU / 2
        values += np.clip(values - SOFT_TISSUE_LEVEL_HU, -half, half) * (scale.deviation / half)
    values -= scale.mean
    values /= scale.deviation
    return resample(values, needed, grid.native_shape, box, grid.shape)
