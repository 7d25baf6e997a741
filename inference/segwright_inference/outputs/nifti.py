"""The mask and the probabilities as NIfTI, on the input's grid."""

import re
from pathlib import Path

from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.io.masks.mask import Mask
from segwright_shared.io.nifti import write_nifti
from segwright_shared.labels import values_by_name


def write_mask(segmentation: Segmentation, result: Result, folder: Path) -> None:
    write_nifti(
        Mask.of(segmentation.mask, values_by_name(segmentation.labels)), folder / "mask.nii.gz"
    )


def write_probabilities(segmentation: Segmentation, result: Result, folder: Path) -> None:
    assert segmentation.probabilities is not None
    for label in segmentation.labels:
        name = re.sub(r"[^\w-]+", "_", label.name)[:64]
        path = folder / f"probabilities-{label.value}-{name}.nii.gz"
        write_nifti(segmentation.probabilities(label.value), path)
