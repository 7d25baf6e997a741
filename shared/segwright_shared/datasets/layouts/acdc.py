"""ACDC's layout: a folder for each patient, with two labelled frames of a cine."""

from functools import partial
from pathlib import Path

from segwright_shared.channels import Channel
from segwright_shared.datasets.layouts.files import Files, read_files
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.labels import Label

ACDC_LABELS = tuple(
    Label(value=value, name=name)
    for value, name in enumerate(("right_ventricle", "myocardium", "left_ventricle"), 1)
)
ACDC_TERMS = (
    "Trained on ACDC, labelled at the University Hospital of Dijon and published with CREATIS. "
    "Cite O. Bernard et al., IEEE Transactions on Medical Imaging 37(11), 2018, "
    "doi:10.1109/TMI.2018.2837502. The data is reported as CC BY-NC-SA 4.0: no commercial use."
)


def find_dataset(files: Files) -> RawDataset | None:
    found = files.matching(r"((?:.*/)?([^/]+)_frame\d+)(_gt)?")
    frames = {match[1]: match[2] for match in found}
    if not any(match[3] and match[1] in files.images for match in found):
        return None
    cases = [
        RawCase(Path(key).name, patient, partial(read_files, files, [key], f"{key}_gt"))
        for key, patient in frames.items()
    ]
    return RawDataset(
        "ACDC", [Channel(name="cine", modality="MR")], list(ACDC_LABELS), cases, terms=ACDC_TERMS
    )
