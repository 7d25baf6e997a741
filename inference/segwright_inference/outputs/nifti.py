"""The mask and the probabilities as NIfTI, on the input's grid."""

import re
from pathlib import Path

from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.io.nifti import write_nifti


def write_mask(segmentation: Segmentation, result: Result, folder: Path) -> None:
    write_nifti(segmentation.mask, folder / "mask.nii.gz")


def write_probabilities(segmentation: Segmentation, result: Result, folder: Path) -> None:
    assert segmentation.probabilities is not None
    for label in segmentation.labels:
        name = re.sub(r"[^\w-]+", "_", label.name)[:64]
        path = folder / f"probabilities-{label.value}-{name}.nii.gz"
        write_nifti(segmentation.probabilities(label.value), path)
