"""A synthetic beating heart, and segmentations made without a network."""

from dataclasses import replace
from functools import cache

import numpy as np

from segwright_inference.measurements.vitals import FROM_HEADER
from segwright_inference.measuring import measure
from segwright_inference.segmentation import Segmentation
from segwright_shared.channels import Channel
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.inputs import Input, read_study
from segwright_shared.io.readers import read_image
from segwright_shared.io.study import Study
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


def measured(mask, labels=LABELS, image=None, vitals=FROM_HEADER, **method):
    mask = mask if isinstance(mask, Volume) else Volume(mask, np.diag([*SPACING_MM, 1.0]))
    study = Study([mask if image is None else replace(mask, data=image)])
    card = card_for("test", threshold_config(labels, **method))
    return measure(Segmentation(card, study, mask), vitals)


def codes(result):
    return [warning.code for warning in result.warnings]


@cache
def experts_pairs(data):
    """Each patient's masks in ACDC and M&Ms, as a cine of end-diastole and end-systole."""
    paths = sorted([*data.glob("acdc/*/*_gt.nii.gz"), *data.glob("mnms/labelsTr/*")])
    pairs = {}
    for ed, es in zip(paths[::2], paths[1::2], strict=True):
        masks = read_image(ed), read_image(es)
        both = np.stack([mask.data.T.astype(np.uint8) for mask in masks]).T
        pairs[ed.name.partition("_")[0]] = Volume(both, masks[0].affine)
    return pairs
