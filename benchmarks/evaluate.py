"""Dice and HD95 beside MONAI's metrics, from the files to the means."""

import tempfile
from pathlib import Path

import nibabel
import numpy as np
import torch
from monai.metrics import compute_dice, compute_hausdorff_distance

from benchmarks.measure import seconds
from segwright.api.evaluation import evaluate
from segwright.cli.printing import show_table
from tests.support.dense_crf import heart


def organs(shape=(160, 256, 256)):
    z, y, x = np.indices(shape, sparse=True)
    labels = np.zeros(shape, np.uint8)
    for label, (centre, radius) in enumerate([(70, 55), (160, 30), (215, 18)], start=1):
        labels[(z - 80) ** 2 + (y - 128) ** 2 / 2 + (x - centre) ** 2 < radius**2] = label
    return labels


def monai(prediction, reference):
    images = [nibabel.load(path) for path in (prediction, reference)]
    masks = [torch.from_numpy(np.asarray(image.dataobj)) for image in images]
    hot = [torch.stack([mask == label for label in (1, 2, 3)])[None] for mask in masks]
    spacing_mm = [float(mm) for mm in images[1].header.get_zooms()]
    distances = compute_hausdorff_distance(*hot, True, percentile=95, spacing=spacing_mm)
    return compute_dice(*hot).mean().item(), distances.mean().item()


def compare(name, labels, spacing_mm, folder):
    files = folder / "prediction.nii.gz", folder / "reference.nii.gz"
    for path, mask in zip(files, (np.roll(labels, (1, 2), axis=(1, 2)), labels), strict=True):
        nibabel.Nifti1Image(mask.T, np.diag([*spacing_mm, 1])).to_filename(path)
    report = evaluate(*files)
    np.testing.assert_allclose((report["dice"], report["hd95_mm"]), monai(*files), rtol=1e-5)
    ours_s, theirs_s = seconds(lambda: evaluate(*files)), seconds(lambda: monai(*files), 3)
    return name, labels.shape, f"{ours_s:.3f}", f"{theirs_s:.3f}", f"{theirs_s / ours_s:.1f}x"


def main():
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            compare("heart", heart(), (1.5, 1.5, 10), Path(folder)),
            compare("organs", organs(), (1, 1, 1.5), Path(folder)),
        ]
    print("Three labels, warm; the scores are equal")
    show_table(("", "voxels", "Segwright s", "MONAI s", "speed"), rows)


if __name__ == "__main__":
    main()
