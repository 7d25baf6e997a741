from dataclasses import replace

import numpy as np
import pydicom
import pytest
from scipy.spatial.transform import Rotation

import segwright
from segwright_gateway.app import create_app
from segwright_gateway.tokens import TokenStore
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.nifti import write_nifti
from tests.support import dicom
from tests.support.brains import brain, publish_lesion_model
from tests.support.models import publish_threshold_model

LARGE, SMALL, SPECK = ((-15, 10, 5), 8), ((20, -20, -5), 3), ((10.5, 25.5, 11), 0.6)
OTHER = ((5, -5, 17), 4)
POSE = np.eye(4)
POSE[:3] = np.c_[Rotation.from_euler("xyz", (6, -4, 9), degrees=True).as_matrix(), (5, -4, 3)]


@pytest.fixture(autouse=True)
def model(workspace):
    publish_lesion_model(workspace)


def segmented(image, prior=None):
    earlier = prior and (prior.data, prior.affine)
    return segwright.segment((image.data, image.affine), "lesions", prior=earlier).result


def changes(result):
    lesions = result.lesions
    return lesions.new_count, lesions.enlarged_count, lesions.resolved_count


def saved_as_dicom(image, folder, **header):
    images = dicom.series(np.uint16(image.data), spacing_mm=image.spacing_mm.tolist(),
                          SeriesDescription="AX FLAIR", **header)  # fmt: skip
    return dicom.save(images, folder)


def test_the_table_has_each_lesions_size_and_place_in_any_axis_order():
    image, mask = brain([SPECK, SMALL, LARGE])
    lesions = segmented(image).lesions
    assert (lesions.count, lesions.count_3mm, lesions.new_count) == (3, 2, None)
    for row, (centre, radius) in zip(lesions.table, (LARGE, SMALL), strict=False):
        assert row.position_mm == pytest.approx(centre, abs=0.5)
        assert row.diameter_mm == pytest.approx(2 * radius, abs=1)
        assert row.volume_ml == pytest.approx(brain([(centre, radius)])[1].data.sum() * 0.002)
        assert mask.data[row.voxel] and row.slice == row.voxel[2] + 1
    turn = np.array([[0, 1, 0, 0], [0, 0, -1, image.shape[1] - 1], [1, 0, 0, 0], [0, 0, 0, 1]])
    turned = Volume(image.data[:, ::-1].transpose(2, 0, 1), image.affine @ turn)
    for row, same in zip(segmented(turned).lesions.table, lesions.table, strict=True):
        assert row.replace(voxel=same.voxel) == same


def test_new_enlarged_and_resolved_lesions_are_listed():
    earlier, _ = brain([LARGE, SMALL, OTHER], (1, 1, 3), POSE)
    new, grown = ((-10, -25, -11), 3), (SMALL[0], 6)
    result = segmented(brain([LARGE, grown, new])[0], earlier)
    assert [row.change for row in result.lesions.table] == ["stable", "enlarged", "new"]
    assert changes(result) == (1, 1, 1) and not result.warnings
    assert result.lesions.resolved[0].position_mm == pytest.approx(OTHER[0], abs=1.5)


def test_a_lesion_that_only_one_mask_has_is_not_new():
    """In the earlier scan it is plain to see, but just under the model's threshold."""
    earlier, _ = brain([LARGE, (*SMALL, 1.3)], (1, 1, 5), POSE)
    result = segmented(brain([LARGE, (*SMALL, 1.45)])[0], replace(earlier, data=earlier.data * 3))
    assert changes(result) == (0, 0, 0) and result.lesions.count == 2


def test_a_lesion_outside_the_prior_scan_is_not_called_new():
    earlier, _ = brain([LARGE, OTHER])
    result = segmented(brain([LARGE, OTHER])[0], replace(earlier, data=earlier.data[..., :37]))
    assert [row.change for row in result.lesions.table] == ["stable", "not compared"]
    assert [warning.code for warning in result.warnings] == ["lesions_not_compared"]


def test_another_persons_scan_is_not_compared():
    result = segmented(brain([LARGE, SMALL])[0], brain([OTHER], person=1)[0])
    assert changes(result) == (None, None, None) and result.quality.review
    assert [warning.code for warning in result.warnings] == ["prior_mismatch"]


def test_the_report_lists_each_lesion_with_its_change(tmp_path):
    now = saved_as_dicom(brain([LARGE, SMALL], (2, 2, 4))[0], tmp_path / "now")
    earlier = brain([LARGE], (2, 2, 4))[0]
    prior = saved_as_dicom(earlier, tmp_path / "prior", StudyDate="20190101")
    result = segwright.segment(
        now, "lesions", out=tmp_path, formats=["sr", "png"], prior=prior
    ).result
    derived = next(
        item.ContentSequence
        for item in pydicom.dcmread(tmp_path / "sr.dcm").ContentSequence
        if item.ConceptNameCodeSequence[0].CodeValue == "126011"
    )
    groups = {group.ContentSequence[0].TextValue: group.ContentSequence for group in derived}

    def numbers(name):
        return [
            x.MeasuredValueSequence[0].NumericValue for x in groups[name] if x.ValueType == "NUM"
        ]

    small = result.lesions.table[1]
    assert numbers("lesion 2") == pytest.approx([small.volume_ml, small.diameter_mm], abs=1e-3)
    assert groups["lesion 2"][-1].TextValue == f"{small.place}; new"
    assert numbers("new lesions") == [1] and numbers("lesions of 3 mm or more") == [2]

    for header, words in [
        ({"PatientID": "another"}, "patient ID"),
        ({"StudyDate": "20210101"}, "Swap"),
    ]:
        wrong = saved_as_dicom(earlier, tmp_path / words, **header)
        with pytest.raises(segwright.InputError, match=words):
            segwright.segment(now, "lesions", prior=wrong)


def test_a_prior_goes_over_http_and_only_to_a_lesion_model(workspace, tmp_path):
    publish_threshold_model(workspace)
    for name, lesions in (("file", [LARGE, SMALL]), ("prior", [LARGE])):
        write_nifti(brain(lesions, (2, 2, 4))[0], tmp_path / f"{name}.nii.gz")
    client = create_app(workspace).test_client()
    headers = {"Authorization": f"Bearer {TokenStore(workspace).create('a', 'segment')}"}

    def sent(model, *fields):
        form = {name: (tmp_path / f"{name}.nii.gz").open("rb") for name in fields}
        return client.post(
            f"/v1/models/{model}/segment?format=json", data=form, headers=headers
        ).json

    assert sent("lesions", "prior", "file")["lesions"]["new_count"] == 1
    assert "no scan to compare" in sent("lesions", "prior")["message"]
    assert "finds no lesions" in sent("bright", "file", "prior")["message"]
