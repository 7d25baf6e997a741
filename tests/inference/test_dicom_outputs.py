import json
import subprocess
import sys
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation

from segwright_inference.outputs.phases import key_phases
from segwright_inference.outputs.writing import write_outputs
from segwright_shared.channels import Channel
from segwright_shared.io.dicom.stack import LPS_TO_RAS
from tests.support import dicom
from tests.support.hearts import LABELS, heart, heart_images, segmented
from tests.support.programs import program

EVERYTHING = ("seg", "sr", "capture")
ANY = Channel(name="image")


def assert_valid(folder, replace=()):
    """`replace` are values that came from the source, and must be quoted as they are."""
    for path in [*folder.glob("s*.dcm"), *folder.glob("capture-00[12].dcm")]:
        report = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr
        errors = [line for line in report.splitlines() if line.startswith("Error")]
        ours = [line for line in errors if not any(f"<{value}>" in line for value in replace)]
        summary = ["Error - Dicom dataset contains invalid data values for Value Representations"]
        assert report and ours == (summary if ours != errors else []), path.name


def assert_dcmqi_reads(path, mask, phase=0):
    """The same voxels in patient coordinates, though it crops empty slices."""
    out = path.with_suffix("")
    out.mkdir()
    reader = Path(sys.executable).with_name("segimage2itkimage")
    arguments = ["--inputDICOM", path, "--outputDirectory", out, "--outputType", "nrrd"]
    subprocess.run([reader, *arguments], check=True, capture_output=True)
    found = np.zeros(mask.shape, np.uint8)
    for file in out.glob("*.nrrd"):
        image = SimpleITK.ReadImage(file)
        values = SimpleITK.GetArrayFromImage(image).T
        affine = np.eye(4)
        affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        affine[:3, 3] = image.GetOrigin()
        marked = np.argwhere(values)
        to_mask = np.linalg.solve(mask.affine, LPS_TO_RAS @ affine)
        places = marked @ to_mask[:3, :3].T + to_mask[:3, 3]
        assert np.allclose(places, places.round(), atol=0.02)
        found[*places.round().astype(int).T] = values[*marked.T]
    assert np.array_equal(found, mask.phases[phase])


def numbers(path):
    """A report's measurements, by tracking identifier, code, and the values of any modifiers."""
    containers = highdicom.sr.srread(path).content[0].ContentSequence
    groups = [group for x in containers for group in x.get("ContentSequence", ())]
    return {
        (group.ContentSequence[0].value, each.name.value, *_modifiers(each)): each.value
        for group in groups
        for each in group.get("ContentSequence", ())
        if each.ValueType == "NUM"
    }


def _modifiers(number):
    return [modifier.value.meaning for modifier in number.get("ContentSequence", ())]


def slicers_table(folder):
    """As 3D Slicer fills it: headings from the first group, and the others' cells by position."""
    reader, out = Path(sys.executable).with_name("tid1500reader"), folder / "sr.json"
    arguments = ["--inputDICOM", folder / "sr.dcm", "--outputMetadata", out]
    subprocess.run([reader, *arguments], check=True, capture_output=True)
    groups = json.loads(out.read_text())["Measurements"]
    (evidence,) = pydicom.dcmread(folder / "sr.dcm").CurrentRequestedProcedureEvidenceSequence
    cited = [
        x for series in evidence.ReferencedSeriesSequence for x in series.ReferencedSOPSequence
    ]
    (uid,) = [x.ReferencedSOPInstanceUID for x in cited if "Seg" in x.ReferencedSOPClassUID.name]
    (seg,) = [x for x in map(pydicom.dcmread, folder.glob("seg*")) if uid == x.SOPInstanceUID]
    assert {group["segmentationSOPInstanceUID"] for group in groups} == {uid}
    assert {group["ReferencedSegment"]: group["TrackingIdentifier"] for group in groups} == {
        segment.SegmentNumber: segment.SegmentLabel for segment in seg.SegmentSequence
    }
    assert len(groups) == len(seg.SegmentSequence)
    headings, table = groups[0]["measurementItems"], {}
    for group in groups:
        for column, cell in enumerate(group["measurementItems"]):
            heading = headings[column]
            assert (cell["quantity"], cell["units"]) == (heading["quantity"], heading["units"])
            row = table.setdefault(group["TrackingIdentifier"], {})
            row[heading["quantity"]["CodeMeaning"]] = float(cell["value"])
    return table


def per_slice_files(images):
    images = dicom.one_series_per_slice(images)
    return [dicom.enhanced(images[start : start + 12]) for start in range(0, len(images), 12)]


@pytest.mark.parametrize(
    "stored",
    [list, dicom.one_series_per_slice, lambda images: [dicom.enhanced(images)], per_slice_files],
    ids=("one series", "a series per slice", "enhanced", "enhanced per slice"),
)
def test_a_cine_gives_valid_objects_that_cite_the_right_frames(tmp_path, stored):
    images = stored(heart_images(heart()))
    segmentation, out = segmented(dicom.save(images, tmp_path / "in"), heart()), tmp_path / "out"
    result = write_outputs(segmentation, out, EVERYTHING)
    assert result.files[18:] == ["capture-019.dcm", "seg-ed.dcm", "seg-es.dcm", "sr.dcm"]
    assert_valid(out)
    assert_dcmqi_reads(out / "seg-es.dcm", segmentation.mask, phase=6)
    by_uid = {image.SOPInstanceUID: image for image in images}
    seg = pydicom.dcmread(out / "seg-es.dcm")
    for groups, marked in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        cited = groups.DerivationImageSequence[0].SourceImageSequence[0]
        frames = by_uid[cited.ReferencedSOPInstanceUID].pixel_array.reshape(-1, *marked.shape)
        brightness = 100 + 300 * groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        assert np.array_equal(
            marked, frames[cited.get("ReferencedFrameNumber", 1) - 1] == brightness
        )
    measured = numbers(out / "sr.dcm")
    assert measured["left_ventricle function", "8811-2"] == result.cardiac.lv_ef_percent
    assert measured["right_ventricle function", "8822-9"] == result.cardiac.rv_edv_ml
    assert measured["left_ventricle", "118565006", "End Systole"] == result.cardiac.lv_esv_ml
    for name in result.files:
        written = pydicom.dcmread(out / name)
        assert (written.StudyInstanceUID, written.PatientID) == (dicom.STUDY, "PHANTOM-77")
        assert written.ManufacturerModelName == result.model
        assert written.SeriesDescription.startswith("Research")


@pytest.mark.parametrize("has_right", [True, False])
def test_3d_slicer_puts_every_value_under_its_own_heading(tmp_path, has_right):
    mask = np.where(heart() > 1, heart(), (heart(ejected=0.5) == 1) & has_right)
    images = heart_images(mask, PatientSize=1.8, PatientWeight=80, HeartRate=110)
    segmentation = segmented(dicom.save(images, tmp_path / "in"), mask)
    result = write_outputs(segmentation, tmp_path / "out", ["sr"])
    table, cardiac = slicers_table(tmp_path / "out"), result.cardiac
    assert list(table) == list(LABELS if has_right else LABELS[:0:-1])
    assert table["left_ventricle"]["Cardiac ejection fraction"] == cardiac.lv_ef_percent
    assert table["left_ventricle"]["Volume at end-systole"] == cardiac.lv_esv_ml
    assert table["left_ventricle"]["Cardiac Output"] == cardiac.lv_output_l_min
    assert (
        table.get("right_ventricle", {}).get("Cardiac ejection fraction") == cardiac.rv_ef_percent
    )
    reported = numbers(tmp_path / "out/sr.dcm")
    for each in result.all_measurements:
        key = each.group.id, each.code.value, *(value.meaning for _, value in each.modifiers)
        assert reported.get(key) == each.value
    assert len(result.all_measurements) == (26 + 48 if has_right else 19)
    assert_valid(tmp_path / "out")


def test_all_phases_on_request(tmp_path):
    segmentation = segmented(dicom.save(heart_images(heart(4)), tmp_path / "in"), heart(4))
    result = write_outputs(segmentation, tmp_path / "out", ["seg-all-phases"])
    assert result.files == ["seg-ed.dcm", "seg-es.dcm", "seg-phase01.dcm", "seg-phase03.dcm"]
    assert_dcmqi_reads(tmp_path / "out/seg-phase03.dcm", segmentation.mask, phase=3)
    assert "phase 4 " in pydicom.dcmread(tmp_path / "out/seg-phase03.dcm").SeriesDescription


def test_an_implausible_result_is_flagged_in_every_object_and_has_no_number(tmp_path):
    short, out = heart()[:, :, :4], tmp_path / "out"
    segmentation = segmented(dicom.save(heart_images(short), tmp_path / "in"), short)
    result = write_outputs(segmentation, out, EVERYTHING)
    for name in result.files:
        assert pydicom.dcmread(out / name).SeriesDescription.startswith("UNRELIABLE")
        assert b"The stack stops short" in (out / name).read_bytes()
    assert not numbers(out / "sr.dcm")
    assert json.loads((out / "result.json").read_text())["cardiac"]["lv_ef_percent"] is None
    assert_valid(out)


@pytest.mark.parametrize("present", [(), (1, 3)])
def test_absent_labels_are_still_described(tmp_path, present):
    mask, out = np.zeros((9, 7, 5), np.uint8), tmp_path / "out"
    mask[2, 3, list(present)] = present
    folder = dicom.save(dicom.series(dicom.voxels()), tmp_path / "in")
    segmentation = segmented(folder, mask, ("a", "b", "wmh"), ANY, kind="lesions")
    write_outputs(segmentation, out, EVERYTHING)
    seg = highdicom.seg.segread(out / "seg.dcm")
    assert [segment.SegmentLabel for segment in seg.SegmentSequence] == ["a", "b", "wmh"]
    assert seg.NumberOfFrames == 15 and seg.pixel_array.sum() == len(present)
    assert numbers(out / "sr.dcm")["all lesions", "246206008"] == len(present)
    assert list(slicers_table(out)) == ["a", "b", "wmh"]
    assert_valid(out)
    assert_dcmqi_reads(out / "seg.dcm", segmentation.mask)


def test_an_off_centre_blob_keeps_its_place_in_every_orientation(tmp_path):
    blob = np.zeros((9, 7, 5), np.uint8)
    blob[1:3, 4:6, 3:] = 1
    turns = Rotation.create_group("O").as_matrix().round()[:, :2].reshape(-1, 6)
    for number, orientation in enumerate([*turns.tolist(), dicom.SHORT_AXIS]):
        folder = dicom.save(dicom.series(dicom.voxels(), 1, orientation), tmp_path / str(number))
        segmentation = segmented(folder, blob, ["blob"], ANY)
        write_outputs(segmentation, folder / "out", ["seg"])
        volume = highdicom.seg.segread(folder / "out/seg.dcm").get_volume(combine_segments=True)
        centre = volume.affine @ (*np.argwhere(volume.array).mean(axis=0), 1)
        expected = segmentation.mask.affine @ (*np.argwhere(blob).mean(axis=0), 1)
        assert np.allclose(LPS_TO_RAS @ centre, expected, atol=0.01)


def test_names_keep_their_letters_and_invalid_details_are_left_empty(tmp_path):
    odd = {"PatientName": "Müller^Zoë", "StudyDate": "00000000", "PatientSex": "U"}
    images = dicom.series(dicom.voxels(), SpecificCharacterSet="ISO_IR 100", **odd)
    segmentation = segmented(dicom.save(images, tmp_path / "in"), lambda v: v > 500, ["é"], ANY)
    write_outputs(segmentation, tmp_path / "out", EVERYTHING)
    seg = pydicom.dcmread(tmp_path / "out/seg.dcm")
    assert (seg.PatientName, seg.StudyDate, seg.PatientSex) == ("Müller^Zoë", "", "")
    assert_valid(tmp_path / "out")


@pytest.mark.parametrize(
    "name", ["odd_frame_size/image", "odd_frame_size/multiframe", "enhanced/philips_sagittal/dicom"]
)
def test_real_series_round_trip(data, tmp_path, name):
    def bright(voxels):
        return voxels > np.percentile(voxels, 90)

    segmentation = segmented(data / "dicom" / name, bright, ["bright"], ANY)
    write_outputs(segmentation, tmp_path / "out", EVERYTHING)
    assert_valid(tmp_path / "out")
    assert_dcmqi_reads(tmp_path / "out/seg.dcm", segmentation.mask)


def test_the_real_cines_only_errors_are_its_own_malformed_uids(data, tmp_path):
    segmentation = segmented(
        data / "dicom/cine", lambda voxels: np.digitize(voxels, (400, 500, 600))
    )
    result = write_outputs(segmentation, tmp_path / "out", EVERYTHING)
    frames = segmentation.mask.stack.frames
    assert_valid(tmp_path / "out", replace=[frame.instance.uid for frame in frames])
    for phase in key_phases(segmentation, result):
        assert_dcmqi_reads(tmp_path / f"out/seg-{phase.name}.dcm", segmentation.mask, phase.number)
