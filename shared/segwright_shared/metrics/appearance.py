"""A few numbers that say what a study and its mask look like, whatever the scanner's scale.

A model's card holds the range of each over its training cases, and a result is compared with it.
A feature's key is its name in `FEATURES`, then the channel or label that it is of.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from segwright_shared.channels import Channel
from segwright_shared.geometry.bounds import Box, label_boxes
from segwright_shared.geometry.orientation import Orientation
from segwright_shared.geometry.volume import Volume

Features = dict[str, float]
Ranges = dict[str, tuple[float, float]]

SAMPLE_SHAPE = (16, 64, 64)
LABEL_SAMPLES = 2000
GREY_LEVELS = (0.1, 0.25, 0.5, 0.75)
AIR_HU = -500
MOST_EXCESS = 1.5
"""How many margins all the features together may lie outside their ranges."""


class Feature(NamedTuple):
    """A value may lie `margin` outside its range, or a quarter of the range if that is more."""

    title: str
    margin: float


FEATURES = {
    "pixel": Feature("pixel size", math.log(2)),
    "slice": Feature("slice spacing", math.log(2.5)),
    "width": Feature("field of view", math.log(1.6)),
    "depth": Feature("coverage", math.log(2)),
    "air": Feature("grey values", 0.2),
    "hounsfield": Feature("CT numbers", 200),
    "darker": Feature("grey values", 0.15),
    "rim": Feature("outline of the body", 0.08),
    "roughness": Feature("texture", math.log(1.5)),
    "symmetry": Feature("symmetry", 0.25),
    "correlation": Feature("agreement between channels", 0.15),
    "volume": Feature("volume", math.log(2)),
    "brightness": Feature("brightness", 0.15),
}


class LabelVoxels(NamedTuple):
    """`sample` is the (n, 3) indices of some of them."""

    box: Box
    size: int
    sample: np.ndarray


def label_voxels(mask: np.ndarray) -> dict[int, LabelVoxels]:
    """By the value of each label that a mask has."""
    labels = {}
    for value, box in label_boxes(mask).items():
        places = np.flatnonzero(mask[box] == value)
        some = np.unravel_index(places[:: len(places) // LABEL_SAMPLES + 1], mask[box].shape)
        labels[value] = LabelVoxels(box, len(places), np.transpose(some) + [x.start for x in box])
    return labels


class Appearance:
    """Of one phase of a study, whose `images` are on one grid."""

    def __init__(self, images: Sequence[Volume], channels: Sequence[Channel]) -> None:
        self.grid, self.channels = images[0], channels
        self.orientation = Orientation.of(self.grid.affine, thick_slices=True)
        self.images = [image.phases[0] for image in images]
        upright = [self.orientation.to_network(image) for image in self.images]
        sizes = zip(upright[0].shape, SAMPLE_SHAPE, strict=True)
        self.places = [_evenly(size, most) for size, most in sizes]
        self.samples = [image[np.ix_(*self.places)].astype(np.float32) for image in upright]
        self.windows = [np.percentile(sample, (1, 99.5)) for sample in self.samples]

    def of_image(self) -> Features:
        spacing_mm = np.sort(self.grid.spacing_mm)
        depth_mm, *sides_mm = np.sort(self.grid.spacing_mm * self.grid.shape)
        features = {
            "pixel": np.log(spacing_mm[1]),
            "slice": np.log(spacing_mm[2]),
            "width": np.log(sides_mm).mean(),
            "depth": np.log(depth_mm),
        }
        greys = [self._grey(sample, n) for n, sample in enumerate(self.samples)]
        for n, (channel, sample, grey) in enumerate(
            zip(self.channels, self.samples, greys, strict=True)
        ):
            features[f"air {n}"] = np.mean(sample < AIR_HU)
            if channel.modality == "CT":
                features[f"hounsfield {n}"] = np.median(sample[sample >= sample.mean()])
            features |= {f"darker {n} {level}": np.mean(grey < level) for level in GREY_LEVELS}
            features[f"rim {n}"] = np.mean([grey[:, [0, -1]].mean(), grey[:, :, [0, -1]].mean()])
            steps = np.abs(np.diff(grey, axis=2, append=grey[:, :, -1:])).mean()
            features[f"roughness {n}"] = np.log((steps + 1e-3) / (grey.std() + 1e-3))
        features["symmetry"] = _symmetry(greys[0])
        return _rounded(features) | self.correlations()

    def correlations(self) -> Features:
        pairs = itertools.combinations(enumerate(self.samples), 2)
        return _rounded({f"correlation {a} {b}": _correlation(x, y) for (a, x), (b, y) in pairs})

    def of_mask(self, labels: Mapping[int, LabelVoxels]) -> Features:
        features = {}
        for value, label in labels.items():
            features[f"volume {value}"] = math.log(label.size * self.grid.voxel_ml)
            for n, image in enumerate(self.images):
                features[f"brightness {value} {n}"] = self._grey(image[*label.sample.T], n).mean()
        return _rounded(features)

    def body_centre(self) -> np.ndarray:
        """The (i, j, k) centre of the first channel's tissue."""
        tissue = np.argwhere(self.samples[0] >= self.samples[0].mean())
        centre = np.empty(3)
        for place, axis in enumerate(self.orientation.axes):
            index = self.places[place][tissue[:, place]].mean()
            is_reversed = place - 3 in self.orientation.reversed_axes
            centre[axis] = self.grid.shape[axis] - 1 - index if is_reversed else index
        return centre

    def _grey(self, values: np.ndarray, channel: int) -> np.ndarray:
        low, high = self.windows[channel]
        return np.clip((values - low) / (high - low or 1), 0, 1)


def ranges_of(cases: Iterable[Features], start: Ranges) -> Ranges:
    """Each feature's least and greatest value, over these cases and the ranges to `start` from."""
    ranges = dict(start)
    for features in cases:
        for key, value in features.items():
            low, high = ranges.get(key, (value, value))
            ranges[key] = min(low, value), max(high, value)
    return ranges


def unfamiliar(features: Features, ranges: Ranges) -> list[str]:
    """The titles of what is unlike the ranges, worst first; none unless it is far unlike them."""
    excess: dict[str, float] = {}
    for key in features.keys() & ranges.keys():
        (low, high), value, feature = ranges[key], features[key], FEATURES[key.split()[0]]
        margins = max(low - value, value - high, 0) / max(feature.margin, (high - low) / 4)
        excess[feature.title] = max(margins, excess.get(feature.title, 0))
    if max(excess.values(), default=0) <= 1 and sum(excess.values()) <= MOST_EXCESS:
        return []
    worst_first = sorted(excess, key=lambda title: (-excess[title], title))
    return [title for title in worst_first if excess[title] > 0.25][:3]


def _evenly(size: int, most: int) -> np.ndarray:
    count = min(size, most)
    return ((np.arange(count) + 0.5) * size / count).astype(int)


def _symmetry(grey: np.ndarray) -> float:
    """Between left and right, about the middle of the signal."""
    columns = grey.sum(axis=(0, 1)) + 1e-6
    middle = np.average(np.arange(len(columns)), weights=columns)
    mirrored = np.roll(grey[..., ::-1], round(2 * middle - len(columns) + 1), axis=2)
    return _correlation(grey, mirrored)


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.mean((a - a.mean()) * (b - b.mean())) / (a.std() * b.std() or 1))


def _rounded(features: Mapping[str, float | np.floating]) -> Features:
    return {key: round(float(value), 3) for key, value in features.items()}


def looks_like_ct(values: np.ndarray) -> bool:
    """A NIfTI file does not name its modality, but only CT has much of its image near -1000."""
    return bool(np.mean(values < -900) >= 0.02)
