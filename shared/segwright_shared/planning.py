"""The default method and recipe, derived from a dataset."""

import math

import numpy as np

from segwright_shared.architecture import Architecture, Dense, GruLayer, Layer, MdGru
from segwright_shared.card import Method, Patching, Preprocessing
from segwright_shared.datasets import Dataset
from segwright_shared.recipe import Augmentation, Recipe

# Filters in each layer of the starting network, by level: on the way down, and on the way up.
FILTERS = {
    2: ([[16], [32, 32], [48, 48], [64, 64], [96, 96]], [[16], [16, 32], [32, 48], [48, 64]]),
    3: ([[8], [16, 16], [32, 32], [64, 64], [96, 96]], [[8], [16], [32], [64]]),
}
LARGEST_SAMPLE = {2: 192, 3: 96}
LARGEST_WINDOW = {2: (4, 512, 512), 3: (128, 192, 192)}
SMALLEST_SAMPLE = 64
ROOM_AROUND_LABELS = 1.15

LIGHT_MD_GRU = MdGru(
    layers=(GruLayer(channels=8, kernel=3, linear=16), GruLayer(channels=8, kernel=3))
)
HIGH_PASS_MM = 5
LONGEST_STRIP = 256


def dense_method(dataset: Dataset) -> Method:
    """Thick slices get 2D kernels and see their neighbours; finer scans get 3D kernels."""
    dimensions = 2 if dataset.thick_slices else 3
    z_mm, y_mm, x_mm = spacing_mm = _median_spacing_mm(dataset)
    smallest = _sample_size(dataset, spacing_mm, dimensions)[-dimensions:].min()
    architecture = starting_network(dimensions, int(np.clip(math.log2(smallest) - 1, 2, 5)))
    flat = dimensions == 2
    preprocessing = Preprocessing(
        channels=dataset.channels,
        spacing_mm=(None if flat else z_mm, y_mm, x_mm),
        thick_slices=dataset.thick_slices,
        context=1 if flat else 0,
    )
    patching = Patching(window=LARGEST_WINDOW[dimensions], overlap=(0 if flat else 32, 32, 32))
    return method_for(dataset, preprocessing, architecture, patching)


def mdgru_method(dataset: Dataset) -> Method:
    spacing_mm = _median_spacing_mm(dataset)
    preprocessing = Preprocessing(
        channels=dataset.channels,
        spacing_mm=spacing_mm.tolist(),
        thick_slices=dataset.thick_slices,
        clip_percent=0.01,
        high_pass_sigma=(HIGH_PASS_MM / spacing_mm).tolist(),
    )
    z, y, x = np.minimum(_shapes(dataset, spacing_mm).max(axis=0), LONGEST_STRIP).tolist()
    patching = Patching(window=(z, y, x), overlap=(min(4, z // 4), y // 8, x // 8))
    return method_for(dataset, preprocessing, LIGHT_MD_GRU, patching)


def recipe_for(dataset: Dataset, method: Method) -> Recipe:
    if isinstance(method.architecture, MdGru):
        return _mdgru_recipe(dataset, method)
    own_mm = _median_spacing_mm(dataset)
    spacing_mm = [
        mm or own for mm, own in zip(method.preprocessing.spacing_mm, own_mm, strict=True)
    ]
    dimensions, multiple = method.architecture.dimensions, method.architecture.multiple
    size = _sample_size(dataset, np.array(spacing_mm), dimensions)
    z, y, x = (
        max(round(s / m), 2 if m > 1 else 1) * m for s, m in zip(size, multiple, strict=True)
    )
    flat = dimensions == 2
    return Recipe(
        optimizer="muon",
        learning_rate=6e-3,
        decay=True,
        dice_loss=True,
        batch_size=8 if flat else 2,
        gpu_batch_size=32 if flat else 4,
        sample_shapes=((z, y, x),),
        foreground_share=0.8,
        augmentation=_augmentation(dataset, any_angle=flat),
    )


def _mdgru_recipe(dataset: Dataset, method: Method) -> Recipe:
    """Blocks, and strips that cross the whole window along each axis.

    A state that was trained on blocks alone learns to stay shut after passing through air and
    skull, and gives an empty mask for a whole head.
    """
    z, y, x = method.patching.window
    block, thin = (6, 3) if method.preprocessing.thick_slices else (16, 8)
    return Recipe(
        optimizer="muon",
        learning_rate=1e-2,
        decay=True,
        dice_loss=True,
        batch_size=4,
        gpu_batch_size=32,
        sample_shapes=((block, 32, 32), (thin, 14, x), (block, 32, 32), (thin, y, 14), (z, 18, 18)),
        foreground_share=0.6,
        augmentation=_augmentation(dataset, any_angle=False),
    )


def starting_network(dimensions: int, levels: int) -> Dense:
    down, up = FILTERS[dimensions]
    return Dense(
        blocks=tuple(
            tuple(Layer(filters=filters, kernel=(3,) * dimensions) for filters in block)
            for block in down[:levels] + up[: levels - 1][::-1]
        ),
        poolings=tuple("max" for _ in range(levels - 1)),
        head_kernel=(1,) * dimensions,
        skips=True,
        activation="relu",
    )


def method_for(
    dataset: Dataset, preprocessing: Preprocessing, architecture: Architecture, patching: Patching
) -> Method:
    return Method(
        labels=dataset.labels,
        preprocessing=preprocessing,
        architecture=architecture,
        patching=patching,
        counts_lesions=dataset.counts_lesions,
    )


def _median_spacing_mm(dataset: Dataset) -> np.ndarray:
    return np.median([case.spacing_mm for case in dataset.cases], axis=0).round(4)


def _shapes(dataset: Dataset, spacing_mm: np.ndarray) -> np.ndarray:
    sizes_mm = [np.multiply(case.shape, case.spacing_mm) for case in dataset.cases]
    return np.maximum(np.round(sizes_mm / spacing_mm), 1).astype(int)


def _sample_size(dataset: Dataset, spacing_mm: np.ndarray, dimensions: int) -> np.ndarray:
    """Room for nearly every case's labels, but no more than the usual image."""
    extent = np.percentile([case.extent_mm for case in dataset.cases], 90, axis=0) / spacing_mm
    wanted = np.clip(extent * ROOM_AROUND_LABELS, SMALLEST_SAMPLE, LARGEST_SAMPLE[dimensions])
    size = np.minimum(wanted, np.median(_shapes(dataset, spacing_mm), axis=0))
    size[:-dimensions] = 1
    return size


def _augmentation(dataset: Dataset, any_angle: bool) -> Augmentation:
    """An acquired plane may lie at any angle; a volume in anatomical order only tilts a little."""
    free = any_angle and not dataset.sided
    return Augmentation(
        share=0.9 if any_angle else 0.3,
        rotation_degrees=180 if free else 15,
        scale=(0.8, 1.25) if any_angle else (0.9, 1.1),
        mirror=(free, free, not dataset.sided),
        intensity=True,
    )
