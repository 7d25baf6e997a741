"""What changes in a plan for scattered lesions in a brain's FLAIR, whatever the network."""

import numpy as np

from segwright_searcher.planning.planner import median_spacing_mm
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.models.inference_config import InferenceConfig, Preprocessing
from segwright_shared.training.recipe import Augmentation, HeadChanges, Recipe

SCATTERED_PARTS = 3
THINNEST_SLICE_MM, FINEST_PIXEL_MM, CONTEXT_MM = 2, 0.8, 6
SAMPLE_SIDE = 128


def has_brain_lesions(dataset: Dataset) -> bool:
    """One label of them. A tumour is not among these, since made-up ones would be unlike it."""
    labels = [label for label in dataset.labels if not label.ignored]
    if [label.kind for label in labels] != ["lesions"]:
        return False
    counts = [case.parts[labels[0].value].count for case in dataset.cases_with(labels[0])]
    is_flair = any(channel.contrast == "FLAIR" for channel in dataset.channels)
    return is_flair and bool(np.median(counts or 0) >= SCATTERED_PARTS)


def brain_preprocessing(dataset: Dataset) -> Preprocessing:
    """Axial slices, however the head was scanned."""
    pixel_mm = max(median_spacing_mm(dataset).min(), FINEST_PIXEL_MM)
    return Preprocessing(
        channels=dataset.channels,
        spacing_mm=(THINNEST_SLICE_MM, pixel_mm, pixel_mm),
        thick_slices=False,
        by_tissue=True,
        context=1,
        context_mm=CONTEXT_MM,
    )


def brain_recipe(recipe: Recipe, dataset: Dataset, config: InferenceConfig) -> Recipe:
    """Most samples lie anywhere, since healthy tissue is where false lesions are found."""
    z, _, x = dataset.mirror_axes
    augmentation = Augmentation(
        share=0.7,
        rotation_degrees=20,
        scale=(0.8, 1.25),
        mirror=(z, False, x),
        head=HeadChanges() if config.lesion_labels else None,
    )
    depth, *_ = recipe.sample_shapes[0]
    return recipe.replace(
        sample_shapes=((depth, SAMPLE_SIDE, SAMPLE_SIDE),),
        foreground_share=0.35,
        augmentation=augmentation,
    )
