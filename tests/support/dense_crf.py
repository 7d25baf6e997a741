"""pydensecrf on a whole volume, and network-like probabilities to give it."""

import numpy as np
from pydensecrf.densecrf import DenseCRF
from scipy import ndimage, special


def pydensecrf(probabilities, spacing_mm, settings):
    classes, *shape = probabilities.shape
    positions = np.indices(shape).reshape(3, -1) * np.array(spacing_mm)[:, None] / settings.sigma_mm
    field = DenseCRF(positions.shape[1], classes)
    field.setUnaryEnergy(-np.log(np.maximum(probabilities, 1e-20)).reshape(classes, -1))
    field.addPairwiseEnergy(np.ascontiguousarray(positions, np.float32), compat=settings.weight)
    return np.asarray(field.inference(settings.iterations)).reshape(probabilities.shape)


def heart(shape=(10, 216, 256)):
    """Labels 1 to 3, shaped like the ventricles and the myocardium."""
    z, y, x = np.indices(shape)
    y, x, radius = y - shape[1] / 2, x - shape[2] / 2, 26 - 1.5 * z
    labels = np.zeros(shape, np.uint8)
    labels[np.hypot(y / 1.3, x + radius) < radius] = 1
    labels[np.hypot(y, x) < radius] = 2
    labels[np.hypot(y, x) < radius - 6] = 3
    return labels


def uncertain(labels, seed=0):
    """Probabilities with soft, noisy borders."""
    hot = np.equal.outer(np.arange(labels.max() + 1), labels).astype(np.float32)
    noise = np.random.default_rng(seed).standard_normal(hot.shape, np.float32)
    return special.softmax(12 * ndimage.gaussian_filter(hot, (0, 0, 1, 1)) + noise, axis=0)
