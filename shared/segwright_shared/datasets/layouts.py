"""Recognise how a dataset's folder is laid out."""

import re
from functools import partial
from pathlib import Path

from segwright_shared.card import Channel, Label
from segwright_shared.datasets.decathlon_layout import decathlon_source
from segwright_shared.datasets.files import Files, read_files
from segwright_shared.datasets.pack import packed_source
from segwright_shared.datasets.source import Source, SourceCase
from segwright_shared.errors import InputError

ACDC_TERMS = (
    "Trained on ACDC, labelled at the University Hospital of Dijon and published with CREATIS. "
    "Cite O. Bernard et al., IEEE Transactions on Medical Imaging 37(11), 2018, "
    "doi:10.1109/TMI.2018.2837502. The data is reported as CC BY-NC-SA 4.0: no commercial use."
)


def find_source(path: Path) -> Source:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file():
        return packed_source(path)
    files = Files(path)
    for layout in (decathlon_source, _acdc_source, _wmh_source, _dicom_source):
        if source := layout(files):
            return source
    raise InputError(
        f"{path} is in no layout that Segwright knows. It looks for dataset.json (Decathlon, "
        "nnU-Net), patientNNN_frameNN_gt.nii.gz (ACDC), wmh.nii.gz beside pre/FLAIR.nii.gz "
        "(WMH challenge), or DICOM series with their SEGs."
    )


def _acdc_source(files: Files) -> Source | None:
    frames = {
        match[1]: match[2]
        for key in files.scans
        if (match := re.fullmatch(r"((?:.*/)?([^/]+)_frame\d+)(?:_gt)?", key))
    }
    if not frames:
        return None
    cases = [
        SourceCase(Path(key).name, patient, partial(read_files, files, [key], f"{key}_gt"))
        for key, patient in frames.items()
    ]
    names = ("right_ventricle", "myocardium", "left_ventricle")
    labels = [Label(value=value, name=name) for value, name in enumerate(names, 1)]
    return Source("ACDC", [Channel(name="cine", modality="MR")], labels, cases, terms=ACDC_TERMS)


def _wmh_source(files: Files) -> Source | None:
    folders = {
        match[1]
        for key in files.scans
        if (match := re.fullmatch(r"(.+)/(?:wmh|pre/flair|pre/t1)", key))
    }
    if not folders:
        return None
    cases = [
        SourceCase(
            folder,
            folder,
            partial(
                read_files, files, [f"{folder}/pre/flair", f"{folder}/pre/t1"], f"{folder}/wmh"
            ),
        )
        for folder in sorted(folders)
    ]
    channels = [Channel(name="FLAIR", modality="MR"), Channel(name="T1", modality="MR")]
    labels = [Label(value=1, name="lesion"), Label(value=2, name="other_pathology", ignored=True)]
    return Source("WMH challenge", channels, labels, cases, counts_lesions=True)


def _dicom_source(files: Files) -> Source | None:
    from segwright_shared.datasets.dicom_layout import dicom_source  # pydicom is slow to import.

    return dicom_source(files)
