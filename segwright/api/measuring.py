"""Measure a mask that was drawn or corrected."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from segwright.api.images import Images, as_inputs
from segwright_inference import measuring
from segwright_inference.correction import corrected
from segwright_inference.measurements.vitals import Vitals
from segwright_inference.outputs.formats import FORMATS, check_formats
from segwright_inference.outputs.writing import write_outputs
from segwright_inference.result import Result
from segwright_shared.channels import Channel
from segwright_shared.errors import InputError
from segwright_shared.io.inputs import Input, read_study
from segwright_shared.io.masks.reading import read_phases
from segwright_shared.io.study import Study
from segwright_shared.logs import quiet_pydicom
from segwright_shared.models.card import ModelCard
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace


@quiet_pydicom()
def measure(
    mask: Images,
    image: Images | None = None,
    model: str | None = None,
    *,
    affine: ArrayLike | None = None,
    out: str | PathLike[str] | None = None,
    formats: Collection[str] = (),
    series: Sequence[str] = (),
    ed_phase: int | None = None,
    es_phase: int | None = None,
    height_cm: float | None = None,
    weight_kg: float | None = None,
    bsa_m2: float | None = None,
    heart_rate_bpm: float | None = None,
) -> Result:
    """The numbers, pictures and reports that `segment` would give, had it made this mask.

    The parameters are those of `segment`, but for these.

    Args:
        mask: A file in any format of masks, or an image in memory; or two, of end-diastole and
            end-systole.
        image: The scan, which lends its grid and its patient. Pictures and DICOM outputs need it.
        model: Lends its label names, and so its measurements. No network is run.
        ed_phase, es_phase: End-diastole and end-systole, counted from 0. By default they are the
            drawn phases with the largest and smallest left ventricle.
    """
    _check_formats(formats, has_image=image is not None)
    vitals = Vitals(height_cm, weight_kg, bsa_m2, heart_rate_bpm)
    card = ModelRegistry(Workspace.from_settings()).get(model).card if model else None
    study = None
    if image is not None:
        with as_inputs(image, affine) as inputs:
            study = _read_scan(inputs, card, series)
    with as_inputs(mask, affine, "mask") as inputs:
        grid = (study.tilted or study.channels[0]) if study else None
        drawn = read_phases([each.path for each in inputs], grid)
    segmentation = corrected(study, drawn, card, ed_phase=ed_phase, es_phase=es_phase)
    if out:
        return write_outputs(segmentation, Path(out), formats, vitals)
    return measuring.measure(segmentation, vitals)


def _check_formats(formats: Collection[str], has_image: bool) -> None:
    check_formats(formats)
    for name in formats:
        if FORMATS[name].needs_probabilities:
            raise InputError(f"The format {name!r} comes from a network, and measuring runs none.")
        if FORMATS[name].is_dicom and not has_image:
            raise InputError(f"The format {name!r} refers to DICOM images. Give them as the image.")


def _read_scan(inputs: Sequence[Input], card: ModelCard | None, series: Sequence[str]) -> Study:
    """Only the first channel is measured on, so the model's others may be left out."""
    channels = card.method.preprocessing.channels if card else (Channel(name="image"),)
    if len(channels) > 1:
        with suppress(InputError):
            return read_study(inputs, channels, series)
    return read_study(inputs, channels[:1], series)
