"""Lesions that a sample did not have: made up, or taken from the sample before it."""

from typing import NamedTuple

import torch
from torch import Tensor

from segwright_shared.training.recipe import HeadChanges
from segwright_trainer.data.heads.chance import Chance, blurred

CORTEX_MM = 7
FLUID = 0.7
"""Lesions lie deeper than the cortex, and not where the image is darker than this."""
SMALLEST, LARGEST = 1.5, 9
"""The scales of generated lesions, in pixels."""
FADING, CONTRAST = (0.75, 1.3), (0.6, 1.5)


class LesionLook(NamedTuple):
    """Their class among so many `classes`, and how much brighter they are in each channel."""

    number: int
    classes: int
    contrast: Tensor


def with_lesions(
    images: Tensor,
    classes: Tensor,
    depth: Tensor,
    changes: HeadChanges,
    look: LesionLook,
    chance: Chance,
) -> tuple[Tensor, Tensor]:
    """The sample's own lesions are also made fainter or brighter."""
    width = chance.uniform(1, 1.5)
    own = (classes % look.classes == look.number).float()
    halo = blurred(own, width, width).mul_(2.5).clamp_(max=1)
    excess = (images - 1) * halo
    is_tissue = (blurred(images.amin(1, keepdim=True), width, width) - FLUID).mul_(6).clamp_(0, 1)
    room = ((depth - CORTEX_MM) / 3).clamp_(0, 1) * is_tissue * (1 - halo)

    taken = room * chance.sometimes(changes.transplanted_share)
    made = _generated(room, chance) * chance.sometimes(changes.generated_share)
    texture = 1 + 0.2 * chance.field(chance.uniform(2, 6))
    added = excess.roll(1, 0) * taken * (1 - made)
    added += made * texture * (look.contrast * chance.factor(*CONTRAST))
    fading = (chance.factor(*FADING) - 1) * chance.sometimes(changes.other_scanner_share / 2)
    is_new = (own.roll(1, 0) * taken > 0.5) | (made > 0.45)
    classes = classes + (look.number - classes % look.classes) * is_new
    return (images + added).addcmul_(excess, fading), classes


def _generated(room: Tensor, chance: Chance) -> Tensor:
    """From 0 to 1: the peaks of a smooth field. Small ones are few; large ones run together."""
    scale = chance.factor(SMALLEST, LARGEST)
    field = chance.field(scale, alike=(scale / LARGEST).sqrt() * 0.9)
    field.add_(chance.field(1 + scale / 5), alpha=0.2)
    level = chance.uniform(2.4, 3.2) - 0.8 * (scale / SMALLEST).log() * chance.uniform(0.3, 1.3)
    steepness = scale * chance.uniform(0.7, 2)
    return torch.sigmoid((field - level + 2 * (room - 1)) * steepness) * room
