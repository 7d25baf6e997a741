"""How a network is trained. Sizes are (z, y, x) voxels on the network's grid."""

import math
from typing import Literal

from pydantic import Field, PositiveFloat

from segwright_shared.models.architecture import Shape
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.records import FrozenRecord


class HeadChanges(FrozenRecord):
    """What other centres' brain scans differ in. A share is of the samples.

    Thin slices are also learnt in each thickness of `slices_mm`. A `stripped_share` loses all that
    is around the brain, and as many again get a made-up scalp. An `other_scanner_share` changes
    in contrast, shading, sharpness and noise. The last two get lesions that they did not have.
    """

    slices_mm: tuple[PositiveFloat, ...] = (4, 7)
    stripped_share: float = Field(default=0.25, ge=0, le=0.5)
    other_scanner_share: float = Field(default=0.8, ge=0, le=1)
    generated_share: float = Field(default=0.25, ge=0, le=1)
    transplanted_share: float = Field(default=0.25, ge=0, le=1)


class Augmentation(FrozenRecord):
    """The default changes nothing.

    A `share` of the samples is rotated and scaled in plane, from step `warp_from_step` on.
    With `rotation_step_degrees`, the angle is a multiple of it. Deformation is by random vectors
    with a deviation of `deformation`, `deformation_grid` apart.

    Each of these befalls a `severe_share` of the samples: shrinking to as little as
    `severe_scale`, and with `intensity` also strong noise, strong shading, and a field of view
    that ends within the sample.
    """

    share: float = Field(default=0, ge=0, le=1)
    warp_from_step: int = 0
    rotation_degrees: float = 0
    rotation_step_degrees: float | None = None
    scale: tuple[float, float] = (1, 1)
    mirror: tuple[bool, bool, bool] = (False, False, False)
    deformation: tuple[float, float, float] = (0, 0, 0)
    deformation_grid: Shape = (15, 75, 75)
    intensity: bool = False
    severe_share: float = Field(default=0, ge=0, le=1)
    severe_scale: float = Field(default=0.45, gt=0)
    head: HeadChanges | None = None


class Rehearsal(FrozenRecord):
    """Keeps a fine-tuned network from forgetting, without its parent's data.

    Half a batch more is changed by `augmentation`, so as to stand for other sites, and on it the
    network learns its parent's answers. That loss has this `weight`.
    """

    weight: float = Field(gt=0)
    augmentation: Augmentation
    most_steps: int = Field(gt=0)


class Recipe(FrozenRecord):
    """Steps take `sample_shapes` in turn, and a `foreground_share` of samples holds a label.

    With `whole_slices`, each epoch instead visits every slice once, cut out around its centre.
    `steps` ends the training before its budget does; `decay` takes the rate to zero at the end.
    With `fit_memory`, batches that the machine's memory cannot hold are halved until it can.
    """

    optimizer: Literal["muon", "adam", "adadelta"]
    learning_rate: float = Field(gt=0)
    decay: bool
    dice_loss: bool
    batch_size: int = Field(gt=0)
    gpu_batch_size: int = Field(gt=0)
    sample_shapes: tuple[Shape, ...] = Field(min_length=1)
    foreground_share: float = Field(default=0, ge=0, le=1)
    whole_slices: bool = False
    augmentation: Augmentation = Augmentation()
    weight_noise: bool = False
    fit_memory: bool = False
    rehearsal: Rehearsal | None = None
    steps: int | None = Field(default=None, gt=0)


class Plan(FrozenRecord):
    """What is trained, and how."""

    method: InferenceConfig
    recipe: Recipe

    @property
    def gmac(self) -> float:
        """Multiply-adds for one training sample, in billions."""
        method = self.method
        channels = method.preprocessing.network_channels
        per_voxel = method.architecture.macs_per_voxel(channels, method.classes)
        return per_voxel * math.prod(self.recipe.sample_shapes[0]) / 1e9
