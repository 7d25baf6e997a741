"""The files that a segmentation is written as."""

import re
import tempfile
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from segwright_inference.measurements import describe
from segwright_inference.result import Result, Segmentation
from segwright_shared.errors import InputError
from segwright_shared.nifti import write_nifti
from segwright_shared.records import sync
from segwright_shared.volume import Study

__all__ = ["FORMATS", "check_formats", "describe", "write_outputs"]

DICOM_FORMATS = ("seg", "seg-all-phases", "sr", "capture")
FORMATS = ("nifti", *DICOM_FORMATS, "png", "probabilities", "json")
RESULT = "result.json"


def check_formats(formats: Collection[str], study: Study | None = None) -> None:
    """With the study, also refuse what cannot be made of it, before any network runs."""
    if unknown := set(formats).difference(FORMATS):
        raise InputError(
            f"There is no format {min(unknown)[:40]!r}. Formats: {', '.join(FORMATS)}."
        )
    needs_dicom = [name for name in DICOM_FORMATS if name in formats]
    if needs_dicom and study and (study.tilted or study.channels[0]).source is None:
        raise InputError(
            f"The format {needs_dicom[0]!r} refers to DICOM images, and the input is NIfTI. "
            "Send the DICOM series, or ask for nifti."
        )


def write_outputs(segmentation: Segmentation, folder: Path, formats: Collection[str]) -> Result:
    """No file appears in `folder` until all are made, and result.json comes last."""
    check_formats(formats, segmentation.study)
    started = time.perf_counter()
    segmentation = segmentation.on_input_grid()
    result = describe(segmentation)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        drafts = tempfile.TemporaryDirectory(dir=folder, prefix=".")
    except (FileExistsError, NotADirectoryError, PermissionError):
        raise InputError(f"{folder} is not a folder that can be written to.") from None
    with drafts as name:
        _write_files(segmentation, result, Path(name), formats)
        files = sorted(Path(name).iterdir())
        (folder / RESULT).unlink(missing_ok=True)
        for file in files:
            sync(file)
            file.replace(folder / file.name)
    seconds = result.seconds | {"write": round(time.perf_counter() - started, 4)}
    result = result.but(files=[file.name for file in files], seconds=seconds)
    result.write(folder / RESULT)
    return result


def _write_files(
    segmentation: Segmentation, result: Result, folder: Path, formats: Collection[str]
) -> None:
    if "nifti" in formats:
        write_nifti(segmentation.mask, folder / "mask.nii.gz")
    if "probabilities" in formats:
        _write_probabilities(segmentation, folder)
    if "png" in formats:
        from segwright_inference.outputs.preview import draw_preview

        draw_preview(segmentation, result).save(folder / "preview.png", compress_level=1)
    if set(formats) & set(DICOM_FORMATS):
        from segwright_inference.outputs.dicom import dicom_objects

        for name, dataset in dicom_objects(segmentation, result, formats):
            dataset.save_as(folder / name, enforce_file_format=True)


def _write_probabilities(segmentation: Segmentation, folder: Path) -> None:
    assert segmentation.probabilities is not None
    for index, label in enumerate(segmentation.card.method.scored_labels, 1):
        name = re.sub(r"[^\w-]+", "_", label.name)[:64]
        volume = replace(segmentation.mask, data=segmentation.probabilities[..., index])
        write_nifti(volume, folder / f"probabilities-{label.value}-{name}.nii.gz")
