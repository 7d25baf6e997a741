"""Plans for the MD-GRU: ours, and Andermatt, Pezold and Cattin's."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from segwright_searcher.planning.dense import DensePlanner
from segwright_searcher.planning.planner import (
    Planner,
    default_augmentation,
    median_spacing_mm,
    resampled_shapes,
)
from segwright_searcher.planning.space import Space
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.models.dense import Dense
from segwright_shared.models.inference_config import InferenceConfig, Patching, Preprocessing
from segwright_shared.models.mdgru import GruLayer, MdGru
from segwright_shared.training.recipe import Augmentation, Plan, Recipe

LOWEST_LAYERS = (GruLayer(channels=16, kernel=3),)
SLICES, LONGEST_STRIP = 32, 256
GRU_CHANNELS = (8, 16, 24, 32, 48, 64)
GRU_KERNELS = (1, 3, 5, 7)

MD_GRU = MdGru(
    layers=(
        GruLayer(channels=16, kernel=7, linear=25),
        GruLayer(channels=32, kernel=7, linear=45),
        GruLayer(channels=64, kernel=7),
    )
)


class MdGruPlanner(Planner[MdGru]):
    def config(self, dataset: Dataset) -> InferenceConfig:
        config = DensePlanner().config(dataset)
        dense = cast(Dense, config.architecture)
        if dense.dimensions == 2:
            _, y, x = config.patching.window
            config = config.replace(patching=Patching(window=(SLICES, y, x), overlap=(4, 32, 32)))
        return config.replace(architecture=around_lowest_level(dense))

    def recipe(self, dataset: Dataset, config: InferenceConfig) -> Recipe:
        """In 2D, wide thin samples take turns with narrow deep ones, of as many voxels."""
        dense = cast(MdGru, config.architecture).encoder_decoder
        if dense is None:
            return self._full_size_recipe(dataset, config)
        recipe = DensePlanner().recipe(dataset, config.replace(architecture=dense))
        if dense.dimensions == 3:
            return recipe
        _, y, x = recipe.sample_shapes[0]
        narrow = (max(side // 2 // dense.multiple[1], 2) * dense.multiple[1] for side in (y, x))
        return recipe.replace(
            batch_size=recipe.batch_size // 2,
            gpu_batch_size=recipe.gpu_batch_size // 2,
            sample_shapes=((2, y, x), (2, y, x), (8, *narrow)),
        )

    def _full_size_recipe(self, dataset: Dataset, config: InferenceConfig) -> Recipe:
        """Blocks, and strips that cross the whole window along each axis.

        Trained on blocks alone, the gates saturate after a long run through air and skull, and
        the network gives an empty mask for a whole head.
        """
        largest = resampled_shapes(dataset, median_spacing_mm(dataset)).max(axis=0)
        z, y, x = np.minimum(largest, config.patching.window).clip(max=LONGEST_STRIP).tolist()
        block, thin = (6, 3) if config.preprocessing.thick_slices else (16, 8)
        return Recipe(
            optimizer="muon",
            learning_rate=1e-2,
            decay=True,
            dice_loss=True,
            batch_size=4,
            gpu_batch_size=32,
            sample_shapes=(
                (block, 32, 32),
                (thin, 14, x),
                (block, 32, 32),
                (thin, y, 14),
                (z, 18, 18),
            ),
            foreground_share=0.6,
            augmentation=default_augmentation(dataset, any_angle=False),
            fit_memory=True,
        )

    def space(self, start: MdGru) -> tuple[Space, np.ndarray]:
        def build(values: Iterator[Any]) -> MdGru:
            layers = (
                layer.replace(channels=next(values), kernel=next(values)) for layer in start.layers
            )
            return start.replace(layers=tuple(layers))

        values = [size for layer in start.layers for size in (layer.channels, layer.kernel)]
        return Space.including(values, [GRU_CHANNELS, GRU_KERNELS] * len(start.layers), build)

    def paper_plan(self, dataset: Dataset, slices: int) -> Plan:
        preprocessing = Preprocessing(
            channels=dataset.channels,
            spacing_mm=(None, None, None),
            thick_slices=dataset.thick_slices,
            clip_percent=0,
            high_pass_sigma=(1.6, 5, 5),
        )
        patching = Patching(window=(64, 160, 160), overlap=(8, 80, 80), paper_rule=True)
        recipe = Recipe(
            optimizer="adadelta",
            learning_rate=1,
            decay=False,
            dice_loss=False,
            batch_size=1,
            gpu_batch_size=1,
            sample_shapes=((40, 80, 80),),
            foreground_share=0.5,
            augmentation=Augmentation(
                share=1,
                warp_from_step=40_000,
                rotation_degrees=10,
                scale=(0.8, 1.2),
                deformation=(1, 5, 5),
                deformation_grid=(15, 75, 75),
            ),
            weight_noise=True,
            steps=112_500,
        )
        return Plan(
            method=InferenceConfig(
                labels=dataset.labels,
                preprocessing=preprocessing,
                architecture=MD_GRU,
                patching=patching,
            ),
            recipe=recipe,
        )


def around_lowest_level(dense: Dense) -> MdGru:
    """A recurrence takes the place of all but one of the lowest level's layers."""
    blocks, lowest = list(dense.blocks), len(dense.poolings)
    blocks[lowest] = blocks[lowest][-1:]
    return MdGru(layers=LOWEST_LAYERS, encoder_decoder=dense.replace(blocks=blocks))
