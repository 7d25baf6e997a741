"""Segment a study in this process."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from segwright.api.images import Image, Images, as_inputs, first_image, like
from segwright_inference.measurements.vitals import Vitals
from segwright_inference.measuring import measure
from segwright_inference.outputs.formats import check_formats
from segwright_inference.outputs.writing import write_outputs
from segwright_inference.pipeline import segment_files
from segwright_inference.result import Result
from segwright_shared.logs import quiet_pydicom
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace


@dataclass(frozen=True, eq=False)
class Segmented:
    """`mask` has the input's own shape, and `affine` takes its indices to RAS millimetres.

    `source` is the first image that was given.
    """

    mask: np.ndarray
    affine: np.ndarray
    result: Result
    source: Image = field(default=None, repr=False)

    @property
    def image(self) -> Image:
        """The mask as the kind of image that was given; for a file, as a nibabel image."""
        return like(self.source, self.mask, self.affine)


@quiet_pydicom()
def segment(
    inputs: Images,
    model: str,
    *,
    affine: ArrayLike | None = None,
    out: str | PathLike[str] | None = None,
    formats: Collection[str] = ("nifti",),
    crf: bool | None = None,
    series: Sequence[str] = (),
    prior: Images | None = None,
    height_cm: float | None = None,
    weight_kg: float | None = None,
    bsa_m2: float | None = None,
    heart_rate_bpm: float | None = None,
) -> Segmented:
    """Segment one study.

    Args:
        inputs: Its files, folders or zips; or nibabel or SimpleITK images, or arrays. A mapping,
            or `"CHANNEL=path"`, says which channel each gives.
        model: `NAME`, or `NAME:VERSION`.
        affine: Takes an array's indices to RAS millimetres.
        out: A folder to write `formats` and result.json into. Without it nothing is written.
        formats: The outputs to write.
        crf: Overrides the model's choice of whether to use its CRF.
        series: The DICOM series to use, by number or UID.
        prior: An earlier scan, given as `inputs` is, to compare lesions with.
        height_cm, weight_kg: The patient's, for indexed values, in place of the header's.
        bsa_m2: The body surface area, in place of those two.
        heart_rate_bpm: For cardiac output and peak rates, in place of the header's.
    """
    check_formats(formats)
    vitals = Vitals(height_cm, weight_kg, bsa_m2, heart_rate_bpm)
    published = ModelRegistry(Workspace.from_settings()).get(model)
    first = published.card.method.preprocessing.channels[0].name
    with (
        as_inputs(inputs, affine) as files,
        as_inputs({} if prior is None else prior, affine, "prior") as priors,
    ):
        segmentation = segment_files(
            files, published, series=series, crf=crf, formats=formats, prior=priors
        )
    result = (
        write_outputs(segmentation, Path(out), formats, vitals)
        if out
        else measure(segmentation, vitals)
    )
    mask = segmentation.on_input_grid().mask
    return Segmented(mask.data, mask.affine, result, first_image(inputs, first))
