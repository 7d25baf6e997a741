"""A head as another centre would scan it, or send it."""

import torch
from torch import Tensor

from segwright_shared.models.preprocessing import BRIGHTEST_TISSUES
from segwright_shared.training.recipe import HeadChanges
from segwright_trainer.data.heads.chance import Chance, blurred
from segwright_trainer.data.heads.lesions import FLUID, LesionLook, with_lesions
from segwright_trainer.data.heads.outline import FARTHEST_MM

BRIGHTEST_CORTEX = 0.4
GAMMA, BLUR = (0.7, 1.5), (0.3, 1.7)


def vary_heads(
    images: Tensor, classes: Tensor, changes: HeadChanges, look: LesionLook, chance: Chance
) -> tuple[Tensor, Tensor]:
    """The last channel of `images` is the brain's depth, and is not given back."""
    images, depth = images[:, :-1], images[:, -1:] - FARTHEST_MM
    images = _with_bright_cortex(images, changes.other_scanner_share / 2, chance)
    images, classes = with_lesions(images, classes, depth, changes, look, chance)
    # A lesion that the rough outline cuts through stays whole, since its label does.
    brain = (depth + chance.uniform(0, 4)).clamp_(0, 1).maximum((classes % look.classes).sign())
    lot, around = chance.uniform(0, 1), 1 - brain
    images = images.lerp(_scalp(depth, chance), around * (lot < 2 * changes.stripped_share))
    images = images.lerp(_rescanned(images, chance), chance.sometimes(changes.other_scanner_share))
    return images.mul_(1 - around * (lot < changes.stripped_share)), classes


def _with_bright_cortex(images: Tensor, share: float, chance: Chance) -> Tensor:
    """On many scanners, healthy tissue that borders on fluid is nearly as bright as a lesion."""
    width, is_fluid = chance.uniform(1.5, 3), (FLUID + 0.1 - images).mul_(4).clamp_(0, 1)
    border = blurred(is_fluid, width, width).mul_(4).clamp_(max=1) * (1 - is_fluid)
    gain = chance.uniform(0, BRIGHTEST_CORTEX) * chance.sometimes(share)
    return images.addcmul(border, gain * (1 + 0.3 * chance.field(chance.uniform(4, 12))))


def _scalp(depth: Tensor, chance: Chance) -> Tensor:
    """Marrow and fat as two uneven shells, and blotches that stand for the face and the neck."""
    distance = chance.field(chance.uniform(6, 20)) - depth
    marrow, fat = chance.uniform(3, 8), chance.uniform(8, 15)

    def shell(middle: Tensor, thickest: float, brightest: float) -> Tensor:
        across = (distance - middle) / chance.uniform(1, thickest)
        return across.square_().clamp_(max=30).neg_().exp_() * chance.uniform(0, brightest)

    blotches = chance.field(chance.factor(2, 8))
    shells = (shell(marrow, 3, 1.8) + shell(fat, 5, 3.5)) * (1 + 0.3 * blotches)
    face = (blotches + 0.5).relu_() * chance.uniform(-1, 1).relu_() * (distance > 3)
    return shells.maximum(face)


def _rescanned(images: Tensor, chance: Chance) -> Tensor:
    """Blurred along one axis, a slice looks as if cut across thick sagittal or coronal ones."""
    x = images.clamp(min=1e-3).log_().mul_(chance.factor(*GAMMA))
    x += chance.field(chance.uniform(25, 60), alike=0.9) * chance.uniform(-0.05, 0.13).relu_()
    x = x.exp_().mul_(chance.factor(0.9, 1.1))

    sigma, across = chance.factor(*BLUR), chance.uniform(0, 1)
    thick = chance.uniform(1, 2.8)
    smooth = blurred(x, thick.where(across < 0.08, sigma), thick.where(across > 0.92, sigma))
    sharpening = chance.uniform(-1.5, 0)
    x = x.lerp_(smooth, sharpening.masked_fill_((across - 0.5).abs() > 0.15, 1))

    x = x.addcmul_(chance.noise(x.shape[1:]), chance.uniform(-0.08, 0.12).relu_()).abs_()
    return torch.minimum(x, chance.uniform(1.6, 6).clamp_(max=BRIGHTEST_TISSUES))
