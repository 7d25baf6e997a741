"""The table of dataset layouts.

A new layout is a module in this folder and a row of `LAYOUTS`. The module has a function
`find_dataset(files: Files) -> RawDataset | None`.
"""

from importlib import import_module
from pathlib import Path

from segwright_shared.datasets.layouts.files import Files
from segwright_shared.datasets.layouts.labelling import Wanted, with_labels
from segwright_shared.datasets.layouts.packed import open_packed
from segwright_shared.datasets.layouts.raw import RawDataset
from segwright_shared.errors import InputError
from segwright_shared.io.folders import is_folder

LAYOUTS = {
    "decathlon": "dataset.json (Decathlon, nnU-Net)",
    "acdc": "patientNNN_frameNN_gt.nii.gz (ACDC)",
    "wmh": "wmh.nii.gz beside pre/FLAIR.nii.gz (WMH challenge)",
    "dicom": "DICOM series with their SEGs or RTSTRUCTs",
    "plain": "images with masks that are named after them, or lie in the same folder",
}
"""Each module, and what it looks for. They are imported and tried in this order."""


def find_raw_dataset(path: Path, structures: Wanted | None = None) -> RawDataset:
    """`structures` chooses among those that the masks name."""
    if not is_folder(path):
        return open_packed(path)
    files = Files(path)
    for module in LAYOUTS:
        if raw := import_module(f"{__package__}.{module}").find_dataset(files):
            return with_labels(raw, structures)
    *others, last = LAYOUTS.values()
    raise InputError(
        f"{path} is in no layout that Segwright knows. It looks for {', '.join(others)}, or {last}."
    )
