"""`evaluate` matches labels by name where it can."""

import json
from dataclasses import replace

import numpy as np
import pytest

from segwright import evaluate
from segwright_inference.outputs.writing import write_outputs
from segwright_shared.channels import Channel
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.nifti import write_nifti
from tests.support import dicom
from tests.support.files import save_named, save_segments, save_with_itk
from tests.support.hearts import LABELS, heart, heart_images, segmented

MASK = Volume(heart()[..., 0], np.diag([3, 3, 10, 1.0]))
OURS = {name: (value,) for value, name in enumerate(LABELS, 1)}


def dices(report):
    return {report["names"].get(key, key): row["dice"] for key, row in report["labels"].items()}


def test_each_case_may_number_and_spell_its_labels_as_it_likes(tmp_path):
    for case, names in (("a", ("LV", "Myocardium", "RV")), ("b", ("myocardium", "RV", "lv"))):
        save_named(MASK, OURS, tmp_path / f"found/{case}/mask.nii.gz")
        values = {"lv": 3, "myocardium": 2, "rv": 1}
        segments = {name: MASK.data == values[name.lower()] for name in names}
        save_segments(segments, MASK.affine, tmp_path / f"true/{case}.seg.nrrd")
    assert dices(evaluate(tmp_path / "found", tmp_path / "true")) == {
        "LV": 1,
        "Myocardium": 1,
        "RV": 1,
    }


def test_without_names_on_both_sides_values_decide(tmp_path):
    ours = save_named(MASK, OURS, tmp_path / "ours.nii")
    report = evaluate(ours, save_with_itk(MASK, tmp_path / "plain.mha"))
    assert list(report["labels"]) == ["1", "2", "3"] and not report["notes"]
    assert dices(report) == dict.fromkeys(LABELS, 1)
    report = evaluate(ours, save_named(MASK, {"rechts": (1,)}, tmp_path / "other.nii"))
    assert report["dice"] == 1 and "right_ventricle was scored against rechts" in report["notes"][0]


def test_what_the_reference_does_not_name_is_not_scored_and_what_is_missed_is(tmp_path):
    ours = save_named(MASK, OURS, tmp_path / "ours.nii")
    one = save_segments({"LV": MASK.data == 3}, MASK.affine, tmp_path / "one.seg.nrrd")
    report = evaluate(ours, one)
    assert dices(report) == {"LV": 1} and "myocardium was not scored" in report["notes"][0]
    assert dices(evaluate(one, ours)) == dict(zip(LABELS, (0, 0, 1), strict=True))


def test_a_region_is_scored_however_each_side_divides_it(tmp_path):
    parts = {"oedema": (1,), "necrosis": (2,), "rim": (3,), "core": (2, 3), "whole": (1, 2, 3)}
    ours = save_named(MASK, parts, tmp_path / "ours.nii")
    nested = {"whole": MASK.data > 0, "core": MASK.data > 1}
    theirs = save_segments(nested, MASK.affine, tmp_path / "theirs.seg.nrrd")
    assert dices(evaluate(ours, theirs)) == {"whole": 1, "core": 1}
    assert dices(evaluate(theirs, ours)).items() >= {("whole", 1), ("core", 1)}


def test_a_datasets_description_lends_its_names_and_its_ignore(tmp_path):
    write_nifti(MASK, tmp_path / "found/a.nii")
    partly = np.where(np.arange(9) % 2, np.uint8(4), MASK.data)
    write_nifti(replace(MASK, data=partly), tmp_path / "task/labelsTr/a.nii")
    labels = {"background": 0, "heart": [1, 2, 3], "left": [2, 3], "blood": 3, "ignore": 4}
    (tmp_path / "task/dataset.json").write_text(json.dumps({"labels": labels}))
    for references in (tmp_path / "task/labelsTr", tmp_path / "task"):
        report = evaluate(tmp_path / "found", references)
        assert report["dice"] == 1 and {"heart", "left", "blood"} <= dices(report).keys()


@pytest.mark.parametrize("kind", ["seg", "rtstruct"])
def test_a_folder_of_dicom_masks_is_scored(tmp_path, kind):
    scan = dicom.save(heart_images(MASK.data), tmp_path / "in")
    found = segmented(scan, MASK.data, channel=Channel(name="image"))
    write_outputs(found, tmp_path / "maps/a", ["nifti", "seg"])
    write_outputs(found, tmp_path / "drawn/a", [kind])
    write_outputs(found, tmp_path / "segs/a", ["seg"])
    for sides in (("maps", "drawn"), ("drawn", "maps"), ("drawn", "drawn"), ("segs", "drawn")):
        assert dices(evaluate(*(tmp_path / side for side in sides))) == dict.fromkeys(LABELS, 1)


def test_a_folder_with_a_mask_for_each_structure_is_one_case(tmp_path):
    for case in "ab":
        ours = save_named(MASK, OURS, tmp_path / f"found/{case}/mask.nii.gz")
        write_nifti(MASK, tmp_path / f"true/{case}/ct.nii.gz")
        for name, (value,) in OURS.items():
            binary = replace(MASK, data=MASK.data == value)
            write_nifti(binary, tmp_path / f"true/{case}/segmentations/{name}.nii.gz")
    for sides in (("found", "true"), ("true", "found"), (ours, "true/a/segmentations")):
        assert dices(evaluate(*(tmp_path / side for side in sides))) == dict.fromkeys(LABELS, 1)


def test_only_the_phases_that_were_drawn_are_scored(tmp_path):
    write_nifti(replace(MASK, data=heart(4)), tmp_path / "found.nii")
    write_nifti(replace(MASK, data=heart(4) * np.uint8([1, 0, 1, 0])), tmp_path / "true.nii")
    report = evaluate(tmp_path / "found.nii", tmp_path / "true.nii")
    assert report["dice"] == 1 and list(report["cases"]) == ["true phase 0", "true phase 2"]
