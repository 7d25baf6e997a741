"""`dataset add` on DICOM studies with SEGs."""

import shutil
import subprocess
import sys

import highdicom
import numpy as np
import pytest
import SimpleITK
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from segwright_inference.outputs.writing import write_outputs
from segwright_shared.datasets.layouts.table import find_raw_dataset
from segwright_shared.datasets.register import add_dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import InputError
from tests.support import dicom
from tests.support.hearts import LABELS, heart, heart_images, segmented

TISSUE = Code("85756007", "SCT", "Tissue")
MASK = np.digitize(dicom.voxels(), (700, 900)).astype(np.uint8) * (np.arange(5) > 1)
NEEDED = ("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyTime")


def scan(patient="A", number=1, **more):
    more |= dict.fromkeys(NEEDED, "") | {
        "PatientID": patient,
        "StudyInstanceUID": f"1.2.{ord(patient)}",
    }
    return dicom.series(dicom.voxels(seed=ord(patient) + number), number, **more)


def drawn(images, mask=MASK, names=("Core", "Rim"), kind="BINARY", **more):
    """A SEG as a viewer writes it: by another library, and without its empty frames."""
    segments = [
        highdicom.seg.SegmentDescription(number, name, TISSUE, TISSUE, "MANUAL")
        for number, name in enumerate(names, 1)
    ]
    uids = generate_uid(), 1, generate_uid(), 1
    pixels = mask.T.astype(np.uint8)
    seg = highdicom.seg.Segmentation(images, pixels, kind, segments, *uids, "Viewer", "v", "1", "1")
    seg.update(more)
    return seg


def masks(folder):
    return [case.read()[1].data for case in find_raw_dataset(folder).cases]


@pytest.mark.slow
def test_our_segs_of_a_cine_become_a_case_for_each_phase(workspace, tmp_path):
    for patient, ejected in (("A", 0.5), ("B", 0.6)):
        labels, folder = heart(4, ejected), tmp_path / "studies" / patient
        images = heart_images(
            labels, PatientID=f"SECRET-{patient}", StudyInstanceUID=generate_uid()
        )
        images = dicom.one_series_per_slice(images) if patient == "B" else images
        for image in images:
            image.RescaleIntercept = ord(patient)
        write_outputs(
            segmented(dicom.save(images, folder), labels), folder, ["seg", "sr", "capture"]
        )
    shutil.make_archive(folder, "zip", folder)
    shutil.rmtree(folder)
    command = [sys.executable, "-m", "segwright", "dataset", "add", "hearts", tmp_path / "studies"]
    subprocess.run(command, check=True)
    datasets = DatasetRegistry(workspace)
    dataset = datasets.get("hearts")
    assert [channel.name for channel in dataset.channels] == ["cine"]
    assert tuple(label.name for label in dataset.labels) == LABELS
    assert [case.patient for case in dataset.cases] == ["patient-001"] * 2 + ["patient-002"] * 2
    assert "SECRET" not in dataset.model_dump_json()
    for case in dataset.cases:
        study, mask = datasets.read_case(dataset, case)
        image = study.channels[0].data
        assert np.array_equal((image - image.min()) // 300, mask.data)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_another_librarys_seg_gives_its_mask(tmp_path, kind):
    images = scan()
    (mask,) = masks(dicom.save([*images, drawn(images, kind=kind)], tmp_path / "in"))
    assert np.array_equal(mask, MASK)


def test_dcmqis_seg_gives_its_label_map(data):
    expected = SimpleITK.ReadImage(data / "dicom/odd_frame_size/nrrd/label.nrrd")
    (mask,) = masks(data / "dicom/odd_frame_size")
    assert mask.any() and np.array_equal(mask.T, SimpleITK.GetArrayFromImage(expected))


def test_segments_are_matched_by_name_not_number(tmp_path):
    a, b = scan("A"), scan("B")
    swapped = drawn(b, np.array([0, 2, 1])[MASK], ("rim", "core"))
    first, second = masks(dicom.save([*a, *b, drawn(a), swapped], tmp_path / "in"))
    assert np.array_equal(first, second)


def test_the_newest_correction_replaces_our_own_seg(tmp_path):
    images = scan()
    folder = dicom.save(images, tmp_path / "in")
    write_outputs(segmented(folder, MASK * 0 + 1, ["core", "rim"]), folder, ["seg"])
    older = drawn(images, MASK.clip(0, 1), ContentDate="20200301")
    dicom.save([older, drawn(images, ContentDate="20200302")], folder)
    assert np.array_equal(*masks(folder), MASK)


def test_a_contrast_that_every_study_has_becomes_a_channel(tmp_path):
    files = scan("A", 3, SeriesDescription="T2")
    for patient in "AB":
        flair = scan(patient, SeriesDescription="FLAIR")
        files += [
            *flair,
            *scan(patient, 2, SeriesDescription="T1"),
            drawn(flair, names=["lesion", "x"]),
        ]
    source = find_raw_dataset(dicom.save(files, tmp_path / "in"))
    assert [channel.name for channel in source.channels] == [
        "FLAIR",
        "T1",
    ]
    assert all(len(case.read()[0]) == 2 for case in source.cases)


def test_every_faulty_seg_is_listed_at_once(workspace, tmp_path):
    a, b, c, d, e = map(scan, "ABCDE")
    shifted, cut = drawn(b), drawn(d)
    for groups in shifted.PerFrameFunctionalGroupsSequence:
        groups.PlanePositionSequence[0].ImagePositionPatient[2] += 3
    cut.PixelData = cut.PixelData[:20]
    twins = [drawn(e, ContentTime="10") for _ in range(2)]
    files = [*a, *b, *d, *e, drawn(a), shifted, drawn(c), cut, *twins]
    with pytest.raises(InputError) as refusal:
        add_dataset(DatasetRegistry(workspace), "bad", dicom.save(files, tmp_path / "in"))
    for cause in ("not on the grid", "not in the folder", "a damaged SEG", "neither is newer"):
        assert cause in str(refusal.value)


@pytest.mark.parametrize("descriptions", [("Liver", "Spleen"), ("", "")])
def test_two_segments_of_one_label_are_never_merged(tmp_path, descriptions):
    images = scan()
    seg = drawn(images, names=("Tissue", "Tissue"))
    for segment, description in zip(seg.SegmentSequence, descriptions, strict=True):
        segment.SegmentDescription = description
    raw = find_raw_dataset(dicom.save([*images, seg], tmp_path / "in"))
    names = ["liver", "spleen"] if any(descriptions) else ["tissue_1", "tissue_2"]
    assert [label.name for label in raw.labels] == names
    assert np.array_equal(raw.cases[0].read()[1].data, MASK)
