"""A user's mask gives what a model's own would."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pydicom
import pytest

import segwright
from segwright_inference.correction import corrected
from segwright_inference.measuring import measure
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.inputs import read_volume
from segwright_shared.io.nifti import write_nifti
from segwright_shared.io.readers import read_image
from tests.support import dicom
from tests.support.hearts import LABELS, SPACING_MM, codes, heart, heart_images, measured
from tests.support.models import card_for, publish_threshold_model, threshold_config
from tests.support.programs import command

AFFINE = np.diag([*SPACING_MM, 1.0])
CARD = card_for("heart", threshold_config(LABELS))


def by_hand(labels, card=CARD, **options):
    return measure(corrected(None, Volume(labels, AFFINE), card, **options))


def test_a_models_own_mask_gives_its_own_numbers_and_files(data, tmp_path):
    scan, formats = data / "dicom/cine/dicom.zip", ["nifti", "sr", "png"]
    own = segwright.segment(scan, "cardiac", out=tmp_path / "own", formats=formats).result
    turned = nibabel.load(tmp_path / "own/mask.nii.gz").as_reoriented([[1, -1], [0, 1], [2, -1]])
    turned.to_filename(mask := tmp_path / "saved.nii")
    words = ["--image", scan, "--model", "cardiac", "--format", ",".join(formats), "--json"]
    again = json.loads(command("measure", mask, "--out", tmp_path / "again", *words).stdout)
    for field in ("volumes_ml", "cardiac", "measurements", "polar_maps", "files", "warnings"):
        assert again[field] == own.model_dump(mode="json")[field]
    assert (again["mask_source"], again["quality"]["expected_dice"]) == ("user", None)
    ours, theirs = (pydicom.dcmread(tmp_path / x / "seg-es.dcm") for x in ("own", "again"))
    assert ours.PixelData == theirs.PixelData and "corrected" in theirs.SeriesDescription
    assert theirs.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"
    bare = segwright.measure(mask, model="cardiac").cardiac
    assert (bare.lv_ef_percent, bare.rv_edv_ml) == (
        own.cardiac.lv_ef_percent,
        own.cardiac.rv_edv_ml,
    )


def test_a_pair_of_files_gives_an_ejection_fraction_in_either_order(data):
    images = sorted((folder := min(data.glob("acdc/patient*"))).glob("*frame??.nii.gz"))
    masks = sorted(folder.glob("*_gt.nii.gz"))
    edv, esv = (np.count_nonzero(read_image(mask).data == 3) for mask in masks)
    experts = segwright.measure(masks[::-1], images[::-1], "cardiac").cardiac
    assert experts.lv_ef_percent == pytest.approx(100 * (1 - esv / edv), abs=0.01)
    for order in (images, images[::-1]):
        found = segwright.segment(order, "cardiac").result
        assert found.cardiac.lv_ef_percent == pytest.approx(experts.lv_ef_percent, abs=5)
        assert codes(found) == ["two_phases"] and not found.quality.review


def test_two_files_that_are_not_one_hearts_are_refused(data, tmp_path):
    first, *others = map(read_image, sorted(data.glob("mnms/imagesTr/*ED*"))[:12])
    other = next(each for each in others if each.shape == first.shape)
    write_nifti(first, tmp_path / "a.nii")
    write_nifti(replace(first, data=other.data), tmp_path / "b.nii")
    with pytest.raises(segwright.InputError, match="do not show the same"):
        segwright.segment([tmp_path / "a.nii", tmp_path / "b.nii"], "cardiac")


def test_chosen_phases_are_measured_though_a_correction_leaves_a_spike():
    labels, whole = heart(), measured(heart()).cardiac
    chosen = by_hand(labels, ed_phase=1, es_phase=5).cardiac
    assert (chosen.ed_phase, chosen.es_phase) == (1, 5)
    assert chosen.lv_edv_ml == pytest.approx(np.count_nonzero(labels[..., 1] == 3) * 0.09)
    assert chosen.lv_peak_ejection_ml_s == whole.lv_peak_ejection_ml_s
    labels[:, :, 0, 1:] = 0
    assert codes(by_hand(labels)) == ["jagged_curve"]
    result = by_hand(labels, ed_phase=0)
    assert result.cardiac.lv_edv_ml == whole.lv_edv_ml and not result.is_implausible


def test_only_the_phases_that_were_drawn_count(tmp_path, workspace):
    publish_threshold_model(workspace, "heart", LABELS)
    scan = dicom.save(heart_images(heart(), HeartRate=110), tmp_path / "scan")
    grid = segwright.segment(scan, "heart")
    formats = ["png", "sr", "seg-all-phases"]
    for drawn, files in (([0, 6], ["seg-ed.dcm", "seg-es.dcm"]), ([3], ["seg-phase03.dcm"])):
        mask = heart() * np.isin(range(12), drawn), grid.affine
        result = segwright.measure(mask, scan, "heart", out=tmp_path / files[0], formats=formats)
        assert result.files == ["preview.png", *files, "sr.dcm"] and not result.warnings
        assert [
            n for n, ml in enumerate(result.volumes_ml["myocardium"]) if ml is not None
        ] == drawn
        if len(drawn) == 2:
            assert result.cardiac.lv_ef_percent == measured(heart()).cardiac.lv_ef_percent
            assert result.cardiac.lv_output_l_min and not result.cardiac.lv_peak_filling_ml_s


def test_labels_are_matched_by_name_and_need_no_model(tmp_path):
    renumbered = np.array([0, 7, 1, 2], np.uint8)[heart()]
    names = {7: "RV", 1: "Myocardium", 2: "left ventricle"}
    assert by_hand(renumbered, names=names).volumes_ml == measured(heart()).volumes_ml
    assert by_hand(renumbered, None, names=names).cardiac == measured(heart()).cardiac
    scan = dicom.save(dicom.series(dicom.voxels()), tmp_path / "scan")
    write_nifti(replace(image := read_volume(scan), data=image.data > 500), tmp_path / "m.nii")
    result = segwright.measure(tmp_path / "m.nii", scan, out=tmp_path / "out", formats=["sr"])
    assert (result.model, list(result.volumes_ml)) == (None, ["label_1"])
    seg = pydicom.dcmread(tmp_path / "out/seg.dcm")
    assert seg.SegmentSequence[0].SegmentAlgorithmType == "MANUAL"


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (heart() * 2, {}, "labels 4, 6, and heart:0 has only"),
        (heart(), {"names": {3: "liver"}}, "3 liver"),
        (heart() / 2, {}, "not a mask"),
        (heart(), {"ed_phase": 12}, "phases 0 to 11"),
        (heart(), {"es_phase": -1}, "phases 0 to 11"),
        (heart(), {"ed_phase": 2, "es_phase": 2}, "same phase"),
        (heart(), {"ed_phase": 6, "es_phase": 0}, "no less at end-systole"),
        (heart()[..., 0], {"ed_phase": 0}, "only in a cine"),
        (heart() * (np.arange(12) < 8), {"es_phase": 9}, "empty in a phase"),
    ],
)
def test_what_cannot_be_measured_is_refused(labels, options, message):
    with pytest.raises(segwright.InputError, match=message):
        by_hand(labels, **options)
