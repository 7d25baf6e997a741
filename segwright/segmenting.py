"""Segment a study in this process."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from segwright_inference.outputs import check_formats, describe, write_outputs
from segwright_inference.pipeline import segment_files
from segwright_inference.result import Result
from segwright_shared.inputs import Input
from segwright_shared.models import Models
from segwright_shared.workspace import Workspace

Given = str | PathLike[str]


@dataclass(frozen=True, eq=False)
class Segmented:
    """`mask` has the input's own shape, and `affine` takes its indices to RAS millimetres."""

    mask: np.ndarray
    affine: np.ndarray
    result: Result


def segment(
    inputs: Given | Sequence[Given],
    model: str,
    *,
    out: Given | None = None,
    formats: Collection[str] = ("nifti",),
    crf: bool | None = None,
    series: Sequence[str] = (),
) -> Segmented:
    """Segment one study, given as paths or `CHANNEL=path`. With `out`, write `formats` there."""
    check_formats(formats)
    given = [inputs] if isinstance(inputs, str | PathLike) else inputs
    segmentation = segment_files(
        [Input.parse(each) for each in given],
        Models(Workspace.from_settings()).get(model),
        series=series,
        crf=crf,
        formats=formats,
    )
    result = write_outputs(segmentation, Path(out), formats) if out else describe(segmentation)
    mask = segmentation.on_input_grid().mask
    return Segmented(mask.data, mask.affine, result)
