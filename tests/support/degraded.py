"""A real scan, as a harder patient or another scanner would give it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from segwright_shared.geometry.volume import Volume
from segwright_shared.models.preprocessing import measure_tissue, sample_of
from segwright_trainer.data.heads.outline import FARTHEST_MM, brain_depth

LEFT_VENTRICLE = 3


def turned(image, truth, degrees):
    shares = [ndimage.rotate(np.float32(truth.data == n), degrees, order=1) for n in range(4)]
    voxels = ndimage.rotate(image.data.astype(np.float32), degrees)
    return replace(image, data=voxels), replace(truth, data=np.uint8(np.argmax(shares, axis=0)))


def mirrored(image, truth):
    """Turned by 90 degrees too, and with the slices reversed."""
    return [replace(x, data=x.data.swapaxes(0, 1)[:, :, ::-1]) for x in (image, truth)]


def scaled(image, truth, factor):
    """A child, scanned in smaller pixels."""
    return [replace(x, affine=x.affine * (factor, factor, factor, 1)) for x in (image, truth)]


def noisy(image, truth, share):
    """Rician, with a deviation of this share of the blood's signal."""
    blood = np.median(image.phases[0][truth.phases[0] == LEFT_VENTRICLE])
    real, imaginary = np.random.default_rng(0).normal(0, share * blood, (2, *image.data.shape))
    return replace(image, data=np.hypot(image.data + real, imaginary)), truth


def shaded(image, truth, factor):
    """By a coil whose gain changes by this factor across the image."""
    gains = factor ** np.linspace(-0.5, 0.5, image.shape[0])
    return replace(image, data=(image.data.T * gains).T), truth


def cropped(image, truth, margin):
    """A field of view that ends so many pixels from the heart."""
    (box,) = ndimage.find_objects(np.uint8(truth.data > 0))
    near = [slice(max(span.start - margin, 0), span.stop + margin) for span in box[:2]]
    return [replace(x, data=x.data[*near]) for x in (image, truth)]


def without_base(image, truth, count):
    """Less the first slices that hold a ventricle, and any above them."""
    areas = np.count_nonzero(truth.phases[0], axis=(0, 1))
    held = np.flatnonzero(areas)
    if np.average(held, weights=areas[held]) < held.mean():
        kept = slice(held[0] + count, len(areas))
    else:
        kept = slice(0, held[-1] + 1 - count)
    affine = image.affine.copy()
    affine[:3, 3] += kept.start * affine[:3, 2]
    return [Volume(x.data[:, :, kept], affine) for x in (image, truth)]


def stripped(image):
    """A head whose last axis runs from foot to head, with zeros around its brain."""
    tissue = measure_tissue(sample_of(image.data.T)).deviation
    depth = brain_depth(np.float32(image.data.T / tissue), image.spacing_mm[::-1]).T
    return replace(image, data=image.data * (depth > FARTHEST_MM - 1))


def thickened(image):
    """Along the last axis: slices of about 5 mm, or of twice their thickness if that is more."""
    count = max(round(5 / image.spacing_mm[2]), 2)
    kept = image.data[..., : image.shape[2] // count * count]
    to_thin = np.diag([1.0, 1, count, 1])
    to_thin[2, 3] = (count - 1) / 2
    return Volume(kept.reshape(*image.shape[:2], -1, count).mean(axis=3), image.affine @ to_thin)
