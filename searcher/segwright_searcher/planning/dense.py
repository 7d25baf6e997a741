"""Plans for the dense encoder-decoder: ours, and Mortazi and Bagci's."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from segwright_searcher.planning.brain import brain_preprocessing, brain_recipe, has_brain_lesions
from segwright_searcher.planning.planner import Planner, default_augmentation, median_spacing_mm
from segwright_searcher.planning.scale import coarse_factor, network_spacing_mm, sample_size
from segwright_searcher.planning.space import Space
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.models.dense import Dense, Layer
from segwright_shared.models.inference_config import InferenceConfig, Patching, Preprocessing
from segwright_shared.training.recipe import Augmentation, Plan, Recipe

# Filters in each layer of the starting network, by level: on the way down, and on the way up.
FILTERS = {
    2: ([[16], [32, 32], [48, 48], [64, 64], [96, 96]], [[16], [16, 32], [32, 48], [48, 64]]),
    3: ([[8], [16, 16], [32, 32], [64, 64], [96, 96]], [[8], [16], [32], [64]]),
}
LARGEST_WINDOW = {2: (4, 512, 512), 3: (192, 192, 192)}
WIDE_WINDOW_HU = 200
"""A CT window with a larger deviation leaves soft tissues almost no contrast."""
LOWEST_SIDE = {2: 4, 3: 3}
"""A sample keeps at least so many voxels a side at the network's lowest level."""
# Multiples of eight, which is what vector units and tensor cores work in.
FILTER_CHOICES = (8, 16, 24, 32, 40, 48, 64, 80, 96, 128, 160)

PAPER_BATCH_SIZE = 8
PAPER_EPOCHS = 100
PAPER_AUGMENTED_COPIES = 5
HAND_DESIGNED = Dense(
    blocks=tuple((Layer(filters=n, kernel=(3, 3)),) * 4 for n in (32, 64, 128, 128, 64, 32)),
    poolings=("average", "average"),
    head_kernel=(3, 3),
    skips=False,
    activation="swish",
)


class DensePlanner(Planner[Dense]):
    def config(self, dataset: Dataset) -> InferenceConfig:
        """Thick slices get 2D kernels and see their neighbours; finer scans get 3D kernels."""
        if has_brain_lesions(dataset):
            return InferenceConfig(
                labels=dataset.labels,
                preprocessing=brain_preprocessing(dataset),
                architecture=starting_network(2, 5).replace(bilinear=False),
                patching=Patching(window=LARGEST_WINDOW[2], overlap=(0, 32, 32)),
            )
        dimensions = 2 if dataset.thick_slices else 3
        z_mm, y_mm, x_mm = spacing_mm = network_spacing_mm(dataset, dimensions)
        smallest = sample_size(dataset, spacing_mm, dimensions)[-dimensions:].min()
        architecture = starting_network(
            dimensions, int(np.clip(math.log2(smallest / LOWEST_SIDE[dimensions]) + 1, 2, 5))
        )
        flat = dimensions == 2
        preprocessing = Preprocessing(
            channels=dataset.channels,
            spacing_mm=(None if flat else z_mm, y_mm, x_mm),
            thick_slices=dataset.thick_slices,
            context=1 if flat else 0,
            # The usual 0.5 % of the brightest voxels can be all of a patient's lesions.
            clip_percent=0.01 if any(label.kind == "lesions" for label in dataset.labels) else 0.5,
            soft_tissue_window=any(
                x.intensities and x.intensities.deviation > WIDE_WINDOW_HU for x in dataset.channels
            ),
        )
        patching = Patching(window=LARGEST_WINDOW[dimensions], overlap=(0 if flat else 32, 32, 32))
        return InferenceConfig(
            labels=dataset.labels,
            preprocessing=preprocessing,
            architecture=architecture,
            patching=patching,
            coarse_factor=1 if flat else coarse_factor(dataset, spacing_mm),
        )

    def recipe(self, dataset: Dataset, config: InferenceConfig) -> Recipe:
        own_mm = median_spacing_mm(dataset)
        spacing_mm = [
            mm or own for mm, own in zip(config.preprocessing.spacing_mm, own_mm, strict=True)
        ]
        dimensions, multiple = config.architecture.dimensions, config.architecture.multiple
        size = sample_size(dataset, np.array(spacing_mm), dimensions)
        z, y, x = (
            max(round(s / m), 2 if m > 1 else 1) * m for s, m in zip(size, multiple, strict=True)
        )
        flat = dimensions == 2
        recipe = Recipe(
            optimizer="muon",
            learning_rate=6e-3 if flat else 1e-2,
            decay=True,
            dice_loss=True,
            batch_size=8 if flat else 2,
            gpu_batch_size=32 if flat else 4,
            sample_shapes=((z, y, x),),
            foreground_share=0.8,
            augmentation=default_augmentation(dataset, any_angle=flat),
            fit_memory=True,
        )
        return brain_recipe(recipe, dataset, config) if config.preprocessing.by_tissue else recipe

    def space(self, start: Dense) -> tuple[Space, np.ndarray]:
        """Every layer's filters. All but a block's last may go down to none, which removes it."""

        def build(values: Iterator[Any]) -> Dense:
            blocks = (
                tuple(layer.replace(filters=next(values)) for layer in b) for b in start.blocks
            )
            return start.replace(blocks=tuple(blocks))

        choices: list[Sequence[int]] = []
        for block in start.blocks:
            choices += [(0, *FILTER_CHOICES)] * (len(block) - 1) + [FILTER_CHOICES]
        values = [layer.filters for block in start.blocks for layer in block]
        return Space.including(values, choices, build)

    def paper_plan(self, dataset: Dataset, slices: int) -> Plan:
        preprocessing = Preprocessing(
            channels=dataset.channels,
            spacing_mm=(None, None, None),
            thick_slices=dataset.thick_slices,
        )
        patching = Patching(window=(4, 200, 200), overlap=(0, 50, 50))
        recipe = Recipe(
            optimizer="adam",
            learning_rate=1e-4,
            decay=False,
            dice_loss=False,
            batch_size=PAPER_BATCH_SIZE,
            gpu_batch_size=PAPER_BATCH_SIZE,
            sample_shapes=((1, 200, 200),),
            whole_slices=True,
            augmentation=Augmentation(
                share=1 - 1 / PAPER_AUGMENTED_COPIES,
                rotation_degrees=45,
                rotation_step_degrees=45,
                scale=(1.3, 1.5),
            ),
            steps=PAPER_EPOCHS * PAPER_AUGMENTED_COPIES * steps_per_epoch(slices),
        )
        return Plan(
            method=InferenceConfig(
                labels=dataset.labels,
                preprocessing=preprocessing,
                architecture=HAND_DESIGNED,
                patching=patching,
            ),
            recipe=recipe,
        )

    def paper_space(self, start: Dense) -> Space:
        """24 filter counts, 25 kernel heights and widths, and 2 poolings."""
        filters, kernel = tuple(range(32, 209, 16)), tuple(range(1, 12, 2))

        def build(values: Iterator[Any]) -> Dense:
            blocks = tuple(
                tuple(
                    Layer(filters=next(values), kernel=(next(values), next(values))) for _ in block
                )
                for block in HAND_DESIGNED.blocks
            )
            head_kernel = next(values), next(values)
            return HAND_DESIGNED.replace(
                blocks=blocks, head_kernel=head_kernel, poolings=tuple(values)
            )

        return Space(
            [filters, kernel, kernel] * 24 + [kernel] * 2 + [("max", "average")] * 2, build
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


def steps_per_epoch(slices: int) -> int:
    return math.ceil(slices / PAPER_BATCH_SIZE)
