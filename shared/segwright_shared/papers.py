"""The two papers' plans, for `--preset paper`."""

import math

from segwright_shared.architecture import Dense, GruLayer, Layer, MdGru
from segwright_shared.card import Patching, Preprocessing
from segwright_shared.datasets import Dataset
from segwright_shared.planning import method_for
from segwright_shared.recipe import Augmentation, Plan, Recipe

BATCH_SIZE = 8
FINAL_EPOCHS = 100
AUGMENTED_COPIES = 5

HAND_DESIGNED = Dense(
    blocks=tuple((Layer(filters=n, kernel=(3, 3)),) * 4 for n in (32, 64, 128, 128, 64, 32)),
    poolings=("average", "average"),
    head_kernel=(3, 3),
    skips=False,
    activation="swish",
)

MD_GRU = MdGru(
    layers=(
        GruLayer(channels=16, kernel=7, linear=25),
        GruLayer(channels=32, kernel=7, linear=45),
        GruLayer(channels=64, kernel=7),
    )
)


def steps_per_epoch(slices: int) -> int:
    return math.ceil(slices / BATCH_SIZE)


def paper_dense_plan(dataset: Dataset, slices: int) -> Plan:
    """Mortazi and Bagci's final training, for a training set of so many slices."""
    preprocessing = Preprocessing(
        channels=dataset.channels, spacing_mm=(None, None, None), thick_slices=dataset.thick_slices
    )
    patching = Patching(window=(4, 200, 200), overlap=(0, 50, 50))
    recipe = Recipe(
        optimizer="adam",
        learning_rate=1e-4,
        decay=False,
        dice_loss=False,
        batch_size=BATCH_SIZE,
        gpu_batch_size=BATCH_SIZE,
        sample_shapes=((1, 200, 200),),
        whole_slices=True,
        augmentation=Augmentation(
            share=1 - 1 / AUGMENTED_COPIES,
            rotation_degrees=45,
            rotation_step_degrees=45,
            scale=(1.3, 1.5),
        ),
        steps=FINAL_EPOCHS * AUGMENTED_COPIES * steps_per_epoch(slices),
    )
    return Plan(method=method_for(dataset, preprocessing, HAND_DESIGNED, patching), recipe=recipe)


def paper_mdgru_plan(dataset: Dataset) -> Plan:
    """Andermatt, Pezold and Cattin's network and training."""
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
    return Plan(method=method_for(dataset, preprocessing, MD_GRU, patching), recipe=recipe)
