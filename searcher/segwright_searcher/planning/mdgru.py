"""Plans for the MD-GRU: ours, and Andermatt, Pezold and Cattin's."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from segwright_searcher.planning.planner import (
    Planner,
    default_augmentation,
    median_spacing_mm,
    resampled_shapes,
)
from segwright_searcher.planning.space import Space
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.models.inference_config import InferenceConfig, Patching, Preprocessing
from segwright_shared.models.mdgru import GruLayer, MdGru
from segwright_shared.training.recipe import Augmentation, Plan, Recipe

LIGHT_MD_GRU = MdGru(
    layers=(GruLayer(channels=8, kernel=3, linear=16), GruLayer(channels=8, kernel=3))
)
HIGH_PASS_MM = 5
LONGEST_STRIP = 256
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
        spacing_mm = median_spacing_mm(dataset)
        preprocessing = Preprocessing(
            channels=dataset.channels,
            spacing_mm=spacing_mm.tolist(),
            thick_slices=dataset.thick_slices,
            clip_percent=0.01,
            high_pass_sigma=(HIGH_PASS_MM / spacing_mm).tolist(),
        )
        z, y, x = np.minimum(
            resampled_shapes(dataset, spacing_mm).max(axis=0), LONGEST_STRIP
        ).tolist()
        patching = Patching(window=(z, y, x), overlap=(min(4, z // 4), y // 8, x // 8))
        return InferenceConfig(
            labels=dataset.labels,
            preprocessing=preprocessing,
            architecture=LIGHT_MD_GRU,
            patching=patching,
        )

    def recipe(self, dataset: Dataset, config: InferenceConfig) -> Recipe:
        """Blocks, and strips that cross the whole window along each axis.

        Trained on blocks alone, the gates saturate after a long run through air and skull, and
        the network gives an empty mask for a whole head.
        """
        z, y, x = config.patching.window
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
