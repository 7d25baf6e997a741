"""Synthetic scans for the demo and the tests: a ring with a crescent beside it, in a noisy body."""

import json
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from segwright_shared.geometry.volume import Volume
from segwright_shared.io.nifti import write_nifti

LABELS = {"background": 0, "crescent": 1, "wall": 2, "cavity": 3}
BRIGHTNESS = np.array([0, 330, 110, 380])


def phantom(seed: int, size: int = 64, slices: int = 6) -> tuple[Volume, Volume]:
    """An image and its mask, 128 mm across, in slices of 8 mm."""
    rng = np.random.default_rng(seed)
    axis = np.linspace(-64, 64, size)
    x, y, z = np.meshgrid(axis, axis, np.linspace(0, 1, slices), indexing="ij")
    (cx, cy), angle = rng.uniform(-10, 10, 2), rng.uniform(0, 2 * np.pi)
    radius = rng.uniform(13, 19) * (1 - 0.4 * z**2)
    outer = radius + rng.uniform(5, 8)
    distance = np.hypot(x - cx, y - cy)
    beside = np.hypot(x - cx - outer * np.cos(angle), y - cy - outer * np.sin(angle))
    mask = np.select([distance < radius, distance < outer, beside < 1.1 * radius], [3, 2, 1])
    body = (np.hypot(x, y * 1.1) < 62) * (200 + 250 * gaussian_filter(rng.normal(size=x.shape), 2))
    image = gaussian_filter(np.where(mask, BRIGHTNESS[mask], body), (size / 100, size / 100, 0))
    image = np.abs(image + rng.normal(0, 15, x.shape)) * rng.uniform(0.5, 2)
    affine = np.diag([128 / size, 128 / size, 8, 1])
    return Volume(image.astype(np.int16), affine), Volume(mask.astype(np.uint8), affine)


def write_phantoms(folder: Path, patients: int = 20) -> Path:
    """A dataset in nnU-Net's layout. Its phantoms have the seeds 0 to `patients` - 1."""
    for seed in range(patients):
        image, mask = phantom(seed)
        write_nifti(image, folder / "imagesTr" / f"phantom{seed:03}_0000.nii.gz")
        write_nifti(mask, folder / "labelsTr" / f"phantom{seed:03}.nii.gz")
    description = {"channel_names": {"0": "MR"}, "labels": LABELS, "file_ending": ".nii.gz"}
    (folder / "dataset.json").write_text(json.dumps(description, indent=1))
    return folder
