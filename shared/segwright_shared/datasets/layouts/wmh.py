"""The WMH challenge's layout: FLAIR, T1 and a lesion mask for each patient."""

from functools import partial

from segwright_shared.channels import Channel
from segwright_shared.datasets.layouts.files import Files, read_files
from segwright_shared.datasets.layouts.raw import RawCase, RawDataset
from segwright_shared.labels import Label


def find_dataset(files: Files) -> RawDataset | None:
    if not (files.matching(r".+/pre/(flair|t1)") and files.matching(r".+/wmh")):
        return None
    folders = {match[1] for match in files.matching(r"(.+)/(?:wmh|pre/flair|pre/t1)")}
    cases = [
        RawCase(
            folder,
            folder,
            partial(
                read_files, files, [f"{folder}/pre/flair", f"{folder}/pre/t1"], f"{folder}/wmh"
            ),
        )
        for folder in sorted(folders)
    ]
    channels = [Channel(name="FLAIR", modality="MR"), Channel(name="T1", modality="MR")]
    labels = [
        Label(value=1, name="lesion", kind="lesions"),
        Label(value=2, name="other_pathology", ignored=True),
    ]
    return RawDataset("WMH challenge", channels, labels, cases)
