"""RT structure sets, read and written."""

import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from pydicomrt.rs import calc_image_series_affine_mapping, rtstruct_to_masks

import segwright
from segwright_inference.outputs.writing import write_outputs
from segwright_shared.channels import Channel
from segwright_shared.datasets.register import add_dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.geometry.grids import reordered_like
from segwright_shared.io.inputs import read_volume
from segwright_shared.io.masks.polygons import inside, outlines
from segwright_shared.io.masks.reading import read_mask
from segwright_shared.metrics.masks import dice
from tests.inference.test_dicom_outputs import assert_valid
from tests.support import dicom
from tests.support.files import save_named
from tests.support.hearts import LABELS, heart, heart_images, segmented
from tests.support.programs import program

ANY = Channel(name="image")
STILL = heart()[..., 0]


def written(folder, images, mask=STILL, channel=ANY):
    found = segmented(dicom.save(images, folder), mask, channel=channel)
    write_outputs(found, out := folder.with_name(f"{folder.name}-out"), ["rtstruct", "seg"])
    return found, out


def test_a_planning_systems_contours_give_the_reference_mask(data):
    folder = data / "dicom/rtstruct"
    image, contours, reference = folder / "image", folder / "mask/RS.dcm", folder / "ref.nii.gz"
    mask = read_mask(contours, read_volume(image))
    true = reordered_like(read_mask(reference), mask).data > 0
    assert dice(mask.data > 0, true) > 0.98
    assert segwright.evaluate(contours, reference)["dice"] > 0.98
    for scan in (image, None):
        (volume_ml,) = segwright.measure(contours, image=scan).volumes_ml.values()
        assert volume_ml == pytest.approx(true.sum() * mask.voxel_ml, rel=0.02)


@given(arrays(bool, (9, 8)))
def test_any_pixels_are_those_within_their_outlines(pixels):
    found = np.zeros_like(pixels)
    if polygons := list(outlines(pixels)):
        found[*inside(polygons, pixels.shape)] = True
    assert np.array_equal(found, pixels)


@pytest.mark.parametrize("orientation", [dicom.AXIAL, dicom.SHORT_AXIS])
def test_another_library_reads_back_each_structure_with_its_holes(tmp_path, orientation):
    images = dicom.series(STILL.astype(np.uint16), orientation=orientation)
    found, out = written(tmp_path / "in", images)
    path = out / "rtstruct.dcm"
    theirs = rtstruct_to_masks(pydicom.dcmread(path), *calc_image_series_affine_mapping(images))
    for value, name in enumerate(LABELS, 1):
        assert np.array_equal(np.asarray(theirs[name]["mask_volume"]).T > 0, value == STILL)
    assert np.array_equal(read_mask(path, found.study.channels[0]).data, STILL)
    report = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr
    assert "RTStructureSet" in report and "Error" not in report


def test_a_cines_contours_cite_their_own_phase_and_measure_as_its_mask(tmp_path):
    labels = heart()
    images = heart_images(labels)
    found = segmented(dicom.save(images, tmp_path / "in"), labels)
    own = write_outputs(found, tmp_path / "out", ["rtstruct", "seg"])
    places = {x.SOPInstanceUID: divmod(n, 12) for n, x in enumerate(images)}
    for roi in pydicom.dcmread(tmp_path / "out/rtstruct-es.dcm").ROIContourSequence:
        cited = [x.ContourImageSequence[0].ReferencedSOPInstanceUID for x in roi.ContourSequence]
        assert {places[uid][1] for uid in cited} == {6}
    for kind in ("rtstruct", "seg"):
        files = sorted(tmp_path.glob(f"out/{kind}-*.dcm"))
        for image in (tmp_path / "in", None):
            again = segwright.measure(files, image=image).cardiac
            assert again.lv_ef_percent == pytest.approx(own.cardiac.lv_ef_percent, abs=0.5)
            assert again.lv_edv_ml == pytest.approx(own.cardiac.lv_edv_ml, rel=0.01)


def test_contours_on_uneven_slices_lie_on_those_that_were_scanned(tmp_path):
    images, heights_mm = dicom.series(STILL.astype(np.uint16)), [0, 4, 8, 12, 16, 23, 30, 37, 44]
    for image, height_mm in zip(images, heights_mm, strict=True):
        image.ImagePositionPatient, image.SliceThickness = [0, 0, height_mm], 4
    _, out = written(tmp_path / "in", images, lambda voxels: voxels > 1.5)
    contours = pydicom.dcmread(out / "rtstruct.dcm").ROIContourSequence[0].ContourSequence
    assert {contour.ContourData[2] for contour in contours} == set(heights_mm[:-1])
    image = read_volume(tmp_path / "in")
    assert np.array_equal(*(read_mask(out / x, image).data for x in ("rtstruct.dcm", "seg.dcm")))


def test_studies_with_structure_sets_are_a_dataset(workspace, tmp_path):
    masks = {"A": STILL, "B": heart()[..., 5]}
    for patient, mask in masks.items():
        images = heart_images(mask, PatientID=patient, StudyInstanceUID=f"1.{ord(patient)}")
        (written(tmp_path / "studies" / patient, images, mask)[1] / "seg.dcm").unlink()
    datasets, chosen = DatasetRegistry(workspace), tmp_path / "labels.yaml"
    dataset = add_dataset(datasets, "all", tmp_path / "studies")
    assert tuple(label.name for label in dataset.labels) == LABELS
    for case in dataset.cases:
        study, mask = datasets.read_case(dataset, case)
        assert np.array_equal(study.channels[0].data // 300, mask.data)
    chosen.write_text("structures:\n  blood: [left_ventricle, Right Ventricle]\n")
    dataset = add_dataset(datasets, "some", tmp_path / "studies", labels_file=chosen)
    study, mask = datasets.read_case(dataset, dataset.cases[0])
    assert [label.name for label in dataset.labels] == ["blood"]
    assert np.array_equal(study.channels[0].data // 300 % 2, mask.data > 0)


def test_regions_and_wide_values_come_back_from_each_dicom_object(tmp_path):
    scan = dicom.save(heart_images(STILL), tmp_path / "in")
    image, values = read_volume(scan), np.array([0, 200, 500, 600], np.uint16)[STILL]
    parts = {"oedema": (200,), "necrosis": (500,), "rim": (600,), "core": (500, 600)}
    mask = save_named(replace(image, data=values), parts, tmp_path / "mask.nii")
    formats = ["rtstruct", "sr", "capture", "png"]
    own = segwright.measure(mask, image=scan, out=tmp_path / "out", formats=formats)
    assert own.volumes_ml["core"] == pytest.approx((STILL > 1).sum() * image.voxel_ml)
    assert_valid(tmp_path / "out")
    for name in ("rtstruct.dcm", "seg.dcm"):
        again = segwright.measure(tmp_path / "out" / name, image=scan)
        assert again.volumes_ml == own.volumes_ml


def test_contours_on_a_tilted_ct_give_the_mask_back(data, tmp_path):
    scan = data / "dicom/geometry/gantry_tilt"
    image = read_volume(scan)
    blob = np.zeros(image.shape, np.uint8)
    blob[20:40, 25:50, 1:3] = 1
    mask = save_named(replace(image, data=blob), {"blob": (1,)}, tmp_path / "mask.nii")
    segwright.measure(mask, image=scan, out=tmp_path / "out", formats=["rtstruct"])
    assert segwright.evaluate(tmp_path / "out/rtstruct.dcm", mask)["dice"] == 1
