"""Synthetic CT of any size: a body in air, with organs that keep their places and densities."""

import json
import math

import nibabel
import numpy as np

AIR_HU, FAT_HU, ORGAN_HU, NOISE_HU = -1000, -100, (0, 600), 20


def ct_phantom(seed, shape, spacing_mm, organs, share=1.0):
    """A NIfTI image and its mask. The organs lie within `share` of each side of the body."""
    rng, size = np.random.default_rng(seed), np.array(shape)
    x, y = (np.linspace(-1, 1, side) for side in shape[:2])
    plane = np.where(np.hypot(x[:, None] / 0.95, y / 0.8) < 1, FAT_HU, AIR_HU).astype(np.int16)
    image, mask = np.empty(shape, np.int16, order="F"), np.zeros(shape, np.uint8, order="F")
    image[:] = plane[..., None]

    across = round(organs ** (1 / 3))
    cells = np.array([across, across, math.ceil(organs / across**2)])
    cell = share * size * (0.65, 0.55, 0.9) / cells
    corner = (size - cell * cells) / 2 + (1 - share) * size * rng.uniform(-0.2, 0.2, 3)
    for value, density in enumerate(np.linspace(*ORGAN_HU, organs), 1):
        place = np.array(np.unravel_index(value - 1, cells)) + 0.5 + rng.uniform(-0.08, 0.08, 3)
        centre, radii = corner + cell * place, cell * rng.uniform(0.25, 0.4, 3)
        box = tuple(
            map(slice, (centre - radii).astype(int), (centre + radii + 1).astype(int), strict=True)
        )
        inside = (
            sum(((a - c) / r) ** 2 for a, c, r in zip(np.ogrid[box], centre, radii, strict=True))
            < 1
        )
        image[box][inside], mask[box][inside] = density, value

    noise = rng.normal(0, NOISE_HU, (7, *shape[:2])).astype(np.int16) * (plane > AIR_HU)
    for z in range(shape[2]):
        image[..., z] += noise[z % len(noise)]
    affine = np.diag([*spacing_mm, 1])
    return nibabel.Nifti1Image(image, affine), nibabel.Nifti1Image(mask, affine)


def write_ct_phantoms(folder, patients, shape, spacing_mm, organs, share=1.0):
    """A dataset in nnU-Net's layout, with the seeds 0 to `patients` - 1."""
    for name in ("imagesTr", "labelsTr"):
        (folder / name).mkdir(parents=True)
    for seed in range(patients):
        image, mask = ct_phantom(seed, shape, spacing_mm, organs, share)
        image.to_filename(folder / "imagesTr" / f"body{seed}_0000.nii")
        mask.to_filename(folder / "labelsTr" / f"body{seed}.nii")
    description = {
        "channel_names": {"0": "CT"},
        "labels": {"background": 0} | {f"organ_{n}": n for n in range(1, organs + 1)},
        "numTraining": patients,
        "file_ending": ".nii",
    }
    (folder / "dataset.json").write_text(json.dumps(description))
    return folder
