"""A synthetic beating heart, and segmentations made without a network."""

from dataclasses import replace

import numpy as np

from segwright_inference.segmentation import Segmentation
from segwright_shared.channels import Channel
from segwright_shared.io.inputs import Input, read_study
from tests.support import dicom
from tests.support.models import card_for, threshold_config

LABELS = ("right_ventricle", "myocardium", "left_ventricle")
CINE = Channel(name="cine", modality="MR", contrast="cine")
SPACING_MM = (3, 3, 10)


def heart(phases=12, ejected=0.6):
    """Labels of (40, 36, 9, phases): half an ellipsoid, open at slice 0, fullest at phase 0."""
    i, j, k, phase = np.indices((40, 36, 9, phases), sparse=True)
    fill = 1 - ejected * np.sin(np.pi * phase / phases) ** 2
    radius = 9 * np.sqrt(fill * np.clip(1 - (k / 7.6) ** 2, 0, 1))
    left, right = np.hypot(i - 25.3, j - 17.6), np.hypot(i - 12.2, j - 17.1)
    parts = [left < radius, (left < radius + 3) & (radius > 0), right < radius]
    return np.select(parts, [3, 2, 1]).astype(np.uint8)


def heart_images(labels, **more):
    """A cine whose brightness gives the label."""
    data = (100 + 300 * labels.astype(np.uint16)).astype(np.uint16)
    return dicom.series(data, orientation=dicom.SHORT_AXIS, spacing_mm=SPACING_MM, **more)


def segmented(path, mask, labels=LABELS, channel=CINE, **method):
    """`mask` is an array, or a function of the image's voxels."""
    study = read_study([Input(path)], [channel])
    image = study.channels[0]
    data = mask(image.data) if callable(mask) else mask
    card = card_for("test", threshold_config(labels, [channel], **method))
    return Segmentation(card, study, replace(image, data=data.astype(np.uint8)))
