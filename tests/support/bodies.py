"""Synthetic bodies with balls for organs, in patient coordinates."""

import numpy as np

from segwright_shared.geometry.volume import Volume
from tests.support.training import write_dataset

LEFT, MIDDLE, RIGHT = (-28, 0, 0), (0, 0, 0), (28, 0, 0)
EXTENT_MM = np.array([128, 128, 80])


def ball(centre_mm, radii_mm, rng):
    """A function that says which RAS points are inside it."""
    centre = np.add(centre_mm, rng.uniform(-2, 2, 3))
    radii = np.multiply(radii_mm, rng.uniform(0.9, 1.1, 3))
    return lambda points: np.square((points - centre) / radii).sum(axis=-1) < 1


def body(number, parts, thickness_mm=4, brightness=(300, 300, 300)):
    """`parts(number, rng)` lists (label, ball). A ball with the label 0 shows, but is not drawn."""
    rng, spacing_mm = np.random.default_rng(number), np.array([4, 4, thickness_mm])
    affine = np.diag([*spacing_mm, 1.0])
    affine[:3, 3] = (spacing_mm - EXTENT_MM) / 2
    points = np.moveaxis(np.indices(EXTENT_MM // spacing_mm), 0, -1) * spacing_mm + affine[:3, 3]
    image = 100.0 * (np.hypot(points[..., 0], points[..., 1]) < 58)
    mask = np.zeros(image.shape, np.uint8)
    for label, contains in parts(number, rng):
        inside = contains(points)
        image[inside], mask[inside] = brightness[label], label
    image += rng.normal(0, 8, image.shape)
    return Volume(image.astype(np.int16), affine), Volume(mask, affine)


def bodies(count, parts, **options):
    return [body(number, parts, **options) for number in range(count)]


def write_bodies(folder, cases, names, channel="MR"):
    labels = {name: value for value, name in enumerate(names, 1)}
    return write_dataset(folder, [([image], mask) for image, mask in cases], labels, [channel])
