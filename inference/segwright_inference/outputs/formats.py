"""The table of output formats.

A new format is a row here, and the function that the row names. That takes
`(segmentation, result, folder)` and writes its files into the folder.
"""

from collections.abc import Collection
from typing import NamedTuple

from segwright_shared.errors import InputError


class OutputFormat(NamedTuple):
    """`writer` is imported on first use, from this package.

    It runs after those that it `requires`, which stand above it. A `usual` format is written for a
    job that names none. An `is_dicom` format needs DICOM input, and can be sent to an archive.
    """

    title: str
    writer: str | None
    is_dicom: bool = False
    usual: bool = False
    usual_across_series: bool = False
    requires: tuple[str, ...] = ()
    needs_probabilities: bool = False


FORMATS = {
    "nifti": OutputFormat("Mask (NIfTI)", "nifti:write_mask", usual=True),
    "seg": OutputFormat("DICOM SEG", "dicom.seg:write_key_phases", is_dicom=True, usual=True),
    "seg-all-phases": OutputFormat(
        "SEG of every phase", "dicom.seg:write_all_phases", is_dicom=True, requires=("seg",)
    ),
    "rtstruct": OutputFormat(
        "RT structure set", "dicom.rtstruct:write_structure_sets", is_dicom=True
    ),
    "sr": OutputFormat(
        "DICOM report", "dicom.report:write_report", is_dicom=True, usual=True, requires=("seg",)
    ),
    # OHIF overlays a SEG on only the first series that it cites.
    "capture": OutputFormat(
        "DICOM pictures", "dicom.capture:write_captures", is_dicom=True, usual_across_series=True
    ),
    "png": OutputFormat("Preview", "pictures.preview:write_preview", usual=True),
    "probabilities": OutputFormat(
        "Probability maps", "nifti:write_probabilities", needs_probabilities=True
    ),
    "json": OutputFormat("Measurements (JSON)", None),  # result.json is always written.
}


def usual_formats(is_dicom: bool, spans_series: bool = False) -> list[str]:
    """`spans_series` says that the slices are in several DICOM series."""
    return [
        name
        for name, row in FORMATS.items()
        if row.usual or (spans_series and row.usual_across_series)
        if is_dicom or not row.is_dicom
    ]


def check_formats(formats: Collection[str], is_dicom: bool = True) -> None:
    """Refuse an unknown format, and one that cannot be made of an input that is not DICOM."""
    if unknown := set(formats).difference(FORMATS):
        raise InputError(
            f"There is no format {min(unknown)[:40]!r}. Formats: {', '.join(FORMATS)}."
        )
    if not is_dicom and (needs_dicom := [name for name in formats if FORMATS[name].is_dicom]):
        from segwright_shared.io.readers import IMAGE_FORMATS  # `--help` imports this module.

        raise InputError(
            f"The format {needs_dicom[0]!r} refers to DICOM images, and the input is "
            f"{IMAGE_FORMATS}. Send the DICOM series, or ask for nifti."
        )
