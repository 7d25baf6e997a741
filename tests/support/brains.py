"""A made-up FLAIR, with round lesions of known size and place, on any grid."""

import json

import numpy as np

from segwright_shared.geometry.volume import Volume
from segwright_shared.io.nifti import write_nifti
from tests.support.models import publish_threshold_model, threshold_config

RADII_MM = np.array([42, 50, 38])
TISSUE = 300


def brain(lesions, spacing_mm=(1, 1, 2), pose=None, person=0, scalp=False, size_mm=124):
    """The image and the lesions' mask. `lesions` are (centre, radius[, brightness]).

    `pose` takes the head's own millimetres to the scanner's.
    """
    shape = np.round(np.divide(size_mm, spacing_mm)).astype(int)
    affine = np.diag([*spacing_mm, 1.0])
    affine[:3, 3] = -(shape - 1) / 2 * spacing_mm
    to_head = np.linalg.solve(np.eye(4) if pose is None else pose, affine)
    places = np.moveaxis(np.indices(shape), 0, -1) @ to_head[:3, :3].T + to_head[:3, 3]
    places, rng = places.astype(np.float32), np.random.default_rng(person)
    waves = np.float32(rng.normal(0, 0.25, (3, 8)))
    folds = np.sin(places @ waves + np.float32(rng.uniform(0, 6, 8))).mean(axis=-1)
    radius = np.linalg.norm(places / RADII_MM, axis=-1)
    image = (radius < 1) * (1 + 0.25 * np.minimum(folds, 0.2)) + 2.5 * scalp * (
        abs(radius - 1.17) < 0.05
    )
    mask = np.zeros(shape, np.uint8)
    for centre, size, *brightness in lesions:
        inside = np.linalg.norm(places - np.float32(centre), axis=-1) <= size
        image[inside], mask[inside] = (brightness or [1.7])[0], 1
    image = np.abs(image + rng.normal(0, 0.015, shape))
    return Volume(np.int16(TISSUE * image), affine), Volume(mask, affine)


def publish_lesion_model(workspace):
    """`lesions` finds whatever is 1.35 times as bright as the brain."""
    steps = threshold_config(channels=["FLAIR"]).preprocessing.replace(by_tissue=True)
    return publish_threshold_model(
        workspace, "lesions", ["lesion"], [1.35], ["FLAIR"], kind="lesions", preprocessing=steps
    )


def write_brains(folder, patients, count=6):
    """As a dataset: whole heads in thick slices, and stripped ones in thin slices, by turns."""
    for part in ("imagesTr", "labelsTr"):
        (folder / part).mkdir(parents=True)
    for n in range(patients):
        rng = np.random.default_rng(n)
        lesions = [(rng.uniform(-0.5, 0.5, 3) * RADII_MM, rng.uniform(3, 6)) for _ in range(count)]
        image, mask = brain(lesions, (2, 2, 2 if n % 2 else 7), person=n, scalp=not n % 2)
        write_nifti(image, folder / f"imagesTr/p{n}_0000.nii.gz")
        write_nifti(mask, folder / f"labelsTr/p{n}.nii.gz")
    names = {"channel_names": {"0": "FLAIR"}, "labels": {"background": 0, "lesion": 1}}
    (folder / "dataset.json").write_text(json.dumps(names))
    return folder
