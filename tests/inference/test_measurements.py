import json
from dataclasses import replace

import numpy as np
import pytest

from segwright_inference.measuring import measure
from segwright_inference.segmentation import Segmentation
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.readers import read_image
from segwright_shared.io.study import Study
from tests.support.hearts import LABELS, SPACING_MM, heart
from tests.support.models import card_for, threshold_config

VOXEL_ML = 0.09


def measured(mask, labels=LABELS, image=None, **method):
    mask = mask if isinstance(mask, Volume) else Volume(mask, np.diag([*SPACING_MM, 1.0]))
    study = Study([mask if image is None else replace(mask, data=image)])
    return measure(Segmentation(card_for("test", threshold_config(labels, **method)), study, mask))


def codes(result):
    return [warning.code for warning in result.warnings]


def test_a_cine_gives_function_from_its_largest_and_smallest_phase():
    mask = np.roll(heart(), 2, axis=3)
    result = measured(mask)
    edv, esv, rv_edv, rv_esv = (
        np.sum(mask[..., phase] == value) * VOXEL_ML for value in (3, 1) for phase in (2, 8)
    )
    assert result.cardiac.model_dump(exclude={"conventions"}) == pytest.approx(
        {
            "ed_phase": 2,
            "es_phase": 8,
            "lv_edv_ml": edv,
            "lv_esv_ml": esv,
            "lv_sv_ml": edv - esv,
            "lv_ef_percent": 100 * (edv - esv) / edv,
            "lv_mass_g": np.sum(mask[..., 2] == 2) * VOXEL_ML * 1.05,
            "rv_edv_ml": rv_edv,
            "rv_esv_ml": rv_esv,
            "rv_sv_ml": rv_edv - rv_esv,
            "rv_ef_percent": 100 * (rv_edv - rv_esv) / rv_edv,
        },
        abs=0.06,
    )
    assert result.cardiac.lv_ef_percent == pytest.approx(60, abs=2)
    assert len(result.volumes_ml["myocardium"]) == 12 and not result.warnings


@pytest.mark.parametrize(("phases", "ejected"), [(10, 0.8), (20, 0.1), (30, 0.8), (50, 0.3)])
def test_weak_and_strong_hearts_are_not_doubted(phases, ejected):
    assert not measured(heart(phases, ejected)).warnings


def test_the_slice_axis_may_be_any():
    turned = Volume(heart().transpose(2, 0, 1, 3), np.diag([10.0, 3, 3, 1]))
    assert measured(turned).cardiac == measured(heart()).cardiac


def without_phase(mask, phase):
    mask[:, :, :4, phase] = 0
    return mask


IMPLAUSIBLE = {
    "empty": (np.zeros_like(heart()), "no_heart"),
    "no wall": (np.where(heart() == 2, 0, heart()), "no_heart"),
    "wall elsewhere": (np.array([0, 2, 1, 3], np.uint8)[heart()], "no_heart"),
    "no apex": (heart()[:, :, :5], "stack_incomplete"),
    "no base": (heart()[:, :, 5:], "stack_incomplete"),
    "shuffled": (heart(20)[..., np.random.default_rng(0).permutation(20)], "jagged_curve"),
    "one bad phase": (without_phase(heart(20, 0.2), 4), "jagged_curve"),
    "still": (heart(ejected=0), "implausible_ef"),
}


@pytest.mark.parametrize("kind", IMPLAUSIBLE)
def test_an_implausible_heart_is_flagged_and_gives_no_number(kind):
    mask, code = IMPLAUSIBLE[kind]
    result = measured(mask)
    assert code in codes(result) and result.is_implausible
    assert set(result.cardiac.model_dump(exclude={"conventions"}).values()) == {None}


def test_ct_values_give_no_number_however_good_the_mask():
    result = measured(heart(), image=np.where(heart(), 40, -1000))
    assert codes(result) == ["looks_like_ct"] and result.cardiac.lv_ef_percent is None


def test_a_bad_right_ventricle_leaves_the_left_alone():
    result = measured(np.where(heart() == 1, 0, heart()))
    assert codes(result) == ["implausible_right_ventricle"]
    assert result.cardiac.rv_ef_percent is None and result.cardiac.lv_ef_percent > 50


def test_a_right_ventricle_that_spreads_over_the_chest_is_flagged():
    mask = np.pad(heart(), [(0, 0), (0, 150), (0, 0), (0, 0)])
    mask[:, -140:] = 1
    for result in (measured(mask), measured(mask[..., 0])):
        assert codes(result) == ["implausible_right_ventricle"]
        assert "spread" in result.warnings[0].message


def test_two_phases_give_a_number_with_a_warning():
    result = measured(heart(2))
    assert codes(result) == ["few_phases"] and result.cardiac.es_phase == 1


def test_no_experts_mask_in_acdc_is_doubted(data):
    paths = sorted(data.glob("acdc/*/*_gt.nii.gz"))
    assert paths and not [path.name for path in paths if measured(read_image(path)).warnings]


def test_lesions_that_touch_at_a_corner_are_one():
    mask = np.zeros((9, 9, 4), np.uint8)
    mask[1, 1, 1] = mask[2, 2, 2] = mask[6, 6, 0] = 1
    record = json.loads(measured(mask, ["lesion"], kind="lesions").model_dump_json())
    assert record["lesions"] == {"count": 2, "volume_ml": 0.27}
    assert record["volumes_ml"] == {"lesion": 0.27} and "cardiac" not in record


def test_an_empty_mask_is_never_quiet():
    result = measured(np.zeros((4, 4, 4), np.uint8), ["lesion"], kind="lesions")
    assert codes(result) == ["empty_mask"] and result.lesions.count == 0
