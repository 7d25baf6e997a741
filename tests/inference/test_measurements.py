import json
from dataclasses import replace

import numpy as np
import pytest

from segwright_shared.geometry.volume import Volume
from tests.support.hearts import codes, experts_pairs, heart, measured

VOXEL_ML = 0.09
FUNCTION = {
    f"{side}v_{name}" for side in "lr" for name in ("edv_ml", "esv_ml", "sv_ml", "ef_percent")
}
FUNCTION |= {"lv_mass_g", "ed_phase", "es_phase"}


def test_a_cine_gives_function_from_its_largest_and_smallest_phase():
    mask = np.roll(heart(), 2, axis=3)
    result = measured(mask)
    edv, esv, rv_edv, rv_esv = (
        np.sum(mask[..., phase] == value) * VOXEL_ML for value in (3, 1) for phase in (2, 8)
    )
    assert result.cardiac.model_dump(include=FUNCTION) == pytest.approx(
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
    assert measured(turned).measurements == measured(heart()).measurements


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
    mask[3:-3, -143:-3] = 1
    for marks in (mask, mask[..., 0]):
        result = measured(marks, image=np.random.default_rng(0).random(marks.shape))
        assert codes(result) == ["implausible_right_ventricle"]
        assert "spread" in result.warnings[0].message


@pytest.mark.parametrize(("phases", "code", "review"), [(2, "two_phases", 0), (6, "few_phases", 1)])
def test_few_phases_give_a_number_with_a_warning(phases, code, review):
    result = measured(heart(phases))
    assert codes(result) == [code] and result.quality.review == review
    assert result.cardiac.es_phase == phases // 2


def test_no_volume_is_given_where_no_heart_is_found():
    for mask in (IMPLAUSIBLE["no wall"][0], IMPLAUSIBLE["no wall"][0][..., 0]):
        assert set(measured(mask).volumes_ml.values()) == {None}


def edited(place, change):
    mask = heart(20)
    mask[:, :, *place] = change(mask[:, :, *place])
    return mask


def without_right(labels):
    return np.where(labels == 1, 0, labels)


def with_right_of(other):
    return np.where(heart(20) > 1, heart(20), other == 1)


BOTH, RIGHT, NEITHER = {"lv", "rv"}, {"rv"}, set()
DOUBTFUL = {
    "35 mm apart": (Volume(heart()[:, :, ::3], np.diag([3, 3, 35, 1])), "sparse_slices", BOTH),
    "20 mm apart": (Volume(heart()[:, :, ::2], np.diag([3, 3, 20, 1])), "sparse_slices", NEITHER),
    "right ventricle cut": (heart()[9:], "cut_by_edge", RIGHT),
    "left ventricle cut": (heart()[:31], "cut_by_edge", BOTH),
    "out of phase": (edited([3], lambda x: np.roll(x, 10, -1)), "slice_out_of_phase", BOTH),
    "a gap on the right": (edited([3, 0], without_right), "slice_gap", RIGHT),
    "a gap on the left": (edited([3], lambda x: np.where(x > 1, 0, x)), "slice_gap", BOTH),
    "a leap": (edited([slice(2), slice(4, 17)], without_right), "right_ventricle_leaps", RIGHT),
    "unequal strokes": (with_right_of(heart(20, 0.2)), "stroke_volumes_differ", NEITHER),
}


@pytest.mark.parametrize("kind", DOUBTFUL)
def test_a_doubtful_heart_is_reviewed_and_loses_only_the_numbers_that_are_spoilt(kind):
    mask, code, void = DOUBTFUL[kind]
    result = measured(mask)
    assert code in codes(result) and result.quality.review
    fractions = {x.name[:2]: x for x in result.measurements if x.name.endswith("ef_percent")}
    assert {side for side, each in fractions.items() if each.value is None} == void
    assert void or fractions["rv"].caveat


def test_the_right_ventricle_shows_a_mistimed_slice_where_the_left_hardly_moves():
    weak = heart(20, 0.12)
    mask = np.where(weak > 1, weak, heart(20) == 1)
    assert "slice_out_of_phase" not in codes(measured(mask))
    mask[:, :, 5] = np.roll(mask[:, :, 5], 10, -1)
    result = measured(mask)
    assert any("slice 6, the right ventricle is out of step" in x for x in result.quality.reasons)
    assert result.cardiac.rv_ef_percent is None and result.cardiac.lv_ef_percent


def test_a_cut_is_seen_where_the_image_was_padded_afterwards():
    mask, image = heart(), 100 + heart()
    mask[:9] = image[:9] = 0
    assert codes(measured(mask, image=image)) == ["cut_by_edge"]


def test_a_basal_slice_that_the_valve_passes_through_needs_no_review():
    result = measured(edited([0, slice(4, 17)], without_right))
    assert not result.warnings and "slice 1 switches" in result.caveats[0]
    assert {each.group.title for each in result.measurements if each.caveat} == {"RV"}


def test_few_of_the_experts_masks_are_doubted(data):
    pairs = experts_pairs(data)
    assert len(pairs) == 160
    for name, pair in pairs.items():
        if name.startswith("patient"):
            assert not any(measured(replace(pair, data=x)).warnings for x in pair.phases), name
    assert sum(measured(pair).quality.review for pair in pairs.values()) <= 10


def test_lesions_that_touch_at_a_corner_are_one():
    mask = np.zeros((9, 9, 4), np.uint8)
    mask[1, 1, 1] = mask[2, 2, 2] = mask[6, 6, 0] = 1
    record = json.loads(measured(mask, ["lesion"], kind="lesions").model_dump_json())
    assert (record["lesions"]["count"], record["lesions"]["volume_ml"]) == (2, 0.27)
    assert sum(row["volume_ml"] for row in record["lesions"]["table"]) == pytest.approx(0.27)
    assert record["volumes_ml"] == {"lesion": 0.27} and "cardiac" not in record


def test_an_empty_mask_is_never_quiet():
    result = measured(np.zeros((4, 4, 4), np.uint8), ["lesion"], kind="lesions")
    assert codes(result) == ["empty_mask"] and result.lesions.count == 0
