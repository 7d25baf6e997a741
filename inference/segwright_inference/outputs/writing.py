"""A segmentation's files, made whole before any appears."""

import tempfile
import time
from collections.abc import Collection
from pathlib import Path
from pkgutil import resolve_name

from segwright_inference.measurements.vitals import FROM_HEADER, Vitals
from segwright_inference.measuring import measure
from segwright_inference.outputs.formats import FORMATS, check_formats
from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation
from segwright_shared.atomic import sync
from segwright_shared.errors import InputError
from segwright_shared.workspace.paths import RESULT


def write_outputs(
    segmentation: Segmentation, folder: Path, formats: Collection[str], vitals: Vitals = FROM_HEADER
) -> Result:
    """No file appears in `folder` until all are made, and result.json comes last."""
    check_formats(formats, segmentation.study.is_dicom)
    started = time.perf_counter()
    result = measure(segmentation, vitals)
    segmentation = segmentation.on_input_grid()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        drafts = tempfile.TemporaryDirectory(dir=folder, prefix=".")
    except FileExistsError, NotADirectoryError, PermissionError:
        raise InputError(f"{folder} is not a folder that can be written to.") from None
    with drafts as name:
        wanted = set(formats).union(*(FORMATS[each].requires for each in formats))
        for writer in (
            row.writer for each, row in FORMATS.items() if each in wanted and row.writer
        ):
            resolve_name(f"{__package__}.{writer}")(segmentation, result, Path(name))
        files = sorted(Path(name).iterdir())
        (folder / RESULT).unlink(missing_ok=True)
        for file in files:
            sync(file)
            file.replace(folder / file.name)
    seconds = result.seconds | {"write": round(time.perf_counter() - started, 4)}
    result = result.replace(files=[file.name for file in files], seconds=seconds)
    result.write(folder / RESULT)
    return result
