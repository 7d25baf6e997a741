"""The files that a segmentation is written as."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from segwright_inference.result import Result, Segmentation
from segwright_shared.nifti import write_nifti

FORMATS = ("nifti", "seg", "seg-all-phases", "sr", "capture", "png", "probabilities")


def write_outputs(segmentation: Segmentation, folder: Path, formats: Collection[str]) -> Result:
    mask = segmentation.mask
    if "nifti" in formats:
        write_nifti(mask, folder / "mask.nii.gz")
    result = Result(
        model=segmentation.card.reference,
        volumes_ml={
            label.name: (
                np.count_nonzero(mask.data == label.value, (0, 1, 2)) * mask.voxel_ml
            ).tolist()
            for label in segmentation.card.method.scored_labels
        },
        warnings=[*segmentation.study.warnings, *segmentation.warnings],
        seconds=segmentation.seconds,
        files=["mask.nii.gz"] if "nifti" in formats else [],
    )
    result.write(folder / "result.json")
    return result
