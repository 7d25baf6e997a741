import json
import subprocess
import sys

import nibabel
import numpy as np
import pytest

from segwright.api.evaluation import evaluate
from segwright_shared.errors import InputError

AFFINE = np.diag([1.0, 1.0, 4.0, 1.0])
DIAGONAL_MM = np.linalg.norm([12, 10, 6 * 4])


def cubes(shift=0):
    mask = np.zeros((12, 10, 6), np.uint8)
    mask[1 + shift : 5 + shift, 1:5, 1:5] = 1
    mask[8:11, 6:9, 2:4] = 2
    return mask


@pytest.fixture
def save(tmp_path):
    def save(name, mask, affine=AFFINE):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        nibabel.Nifti1Image(mask, affine).to_filename(path)
        return path

    return save


def command(*arguments):
    line = [sys.executable, "-m", "segwright", "evaluate", *arguments]
    return subprocess.run(line, capture_output=True, text=True)


def test_the_command_gives_means_over_labels_with_the_detail(save):
    files = save("a.nii.gz", cubes(2)), save("b.nii", cubes().astype("f4") + 1e-4)
    report = json.loads(command(*files, "--json").stdout)
    assert (report["dice"], report["hd95_mm"]) == (0.75, 1)
    assert report["labels"] == {
        "1": {"dice": 0.5, "hd95_mm": 2, "surface_dice": 1},
        "2": {"dice": 1, "hd95_mm": 0, "surface_dice": 1},
    }
    assert command(*files).stdout.splitlines()[-1].split() == ["mean", "0.7500", "1.0000", "1.0000"]


@pytest.mark.parametrize("case", ["104252", "105465"])
@pytest.mark.parametrize("order", [[[0, 1], [1, 1], [2, 1]], [[2, -1], [1, 1], [0, -1]]])
def test_lesion_metrics_equal_the_challenges_in_any_axis_order(data, tmp_path, case, order):
    expected = data / "expected/lesion_metrics"
    reference = nibabel.load(data / "lesions/Tabriz" / case / "wmh.nii.gz")
    reference.as_reoriented(np.array(order)).to_filename(tmp_path / "wmh.nii")
    report = evaluate(expected / f"{case}.nii.gz", tmp_path / "wmh.nii", lesions=True)
    scores = json.loads((expected / "scores.json").read_text())[case]
    assert {name: report[name] for name in scores} == pytest.approx(scores, rel=1e-5)


def test_lesions_that_are_all_missed_or_absent(save):
    some, none = save("some.nii", cubes()), save("none.nii", 0 * cubes())
    metrics = ["dice", "hd95_mm", "avd_percent", "lesion_recall", "lesion_f1"]
    for files, expected in [
        ((none, some), [0, DIAGONAL_MM, 100, 0, 0]),
        ((some, none), [0, DIAGONAL_MM, None, 1, 0]),
        ((none, none), [1, None, None, 1, 1]),
    ]:
        assert list(map(evaluate(*files, lesions=True).get, metrics)) == expected
    with pytest.raises(InputError, match="label 200"):
        evaluate(some, save("other.nii", 100 * cubes()), lesions=True)


def test_a_missed_or_invented_structure_counts_against_both_means(save):
    both, one = save("both.nii", cubes()), save("one.nii", cubes() % 2)
    for report in evaluate(one, both), evaluate(both, one):
        assert (report["dice"], report["hd95_mm"]) == (0.5, DIAGONAL_MM / 2)


@pytest.mark.parametrize(
    ("prediction", "reference", "beside"),
    [
        ("{}.nii.gz", "{}.nii.gz", ["._{}.nii.gz", "__MACOSX/{}.nii.gz"]),
        ("{}/mask.nii.gz", "p/{}_gt.nii.gz", ["p/{}.nii.gz", "p/p_4d.nii.gz"]),
        ("{}_pred.NII", "site/{}/wmh.nii.gz", ["site/{}/pre/FLAIR.nii.gz"]),
        ("{}_0000/mask.nii.gz", "labelsTr/{}.nii.gz", ["imagesTr/{}_0000.nii.gz"]),
        ("{}/0/mask.nii.gz", "{}/0/wmh.nii.gz", []),
        ("{}/scan/mask.nii.gz", "{}/seg.nii.gz", ["{}/scan.nii.gz"]),
        ("{}/scan/mask.nii.gz", "site/{}/scan_gt.nii.gz", []),
        ("{}_flair/mask.nii.gz", "x/{}_seg.nii.gz", []),
    ],
)
def test_cases_are_paired_across_layouts(save, tmp_path, prediction, reference, beside):
    for shift, case in enumerate(["case1", "case2"]):
        save("ours/" + prediction.format(case.upper()), cubes(shift))
        save("theirs/" + reference.format(case), cubes(shift))
        for name in beside:
            save("theirs/" + name.format(case), cubes(3))
    report = evaluate(tmp_path / "ours", tmp_path / "theirs")
    assert (report["dice"], len(report["cases"])) == (1, 2)


def test_a_reference_with_no_prediction_fails_the_command_and_the_reverse_is_reported(
    save, tmp_path
):
    for name in ("few/a.nii", "many/a_gt.nii", "many/b.nii"):
        save(name, cubes())
    refused = command(tmp_path / "few", tmp_path / "many")
    assert refused.returncode == 2
    assert "b.nii has no prediction" in refused.stderr and "1.0000" in refused.stdout
    assert evaluate(tmp_path / "many", tmp_path / "few")["without_reference"] == ["b"]


def test_a_folder_of_results_stands_for_its_mask(save):
    save("out/probabilities-lesion.nii.gz", cubes() / 3)
    assert evaluate(save("out/mask.nii.gz", cubes()).parent, save("a.nii", cubes()))["dice"] == 1


def test_a_cine_is_scored_by_phase(save):
    moving, still = np.stack([cubes(), cubes(2)], -1), np.stack([cubes()] * 2, -1)
    cases = evaluate(save("a.nii", moving), save("b.nii", still))["cases"]
    assert {name: case["dice"] for name, case in cases.items()} == {
        "b phase 0": 1,
        "b phase 1": 0.75,
    }


@pytest.mark.parametrize(
    ("mask", "affine", "message"),
    [
        (cubes(), AFFINE + np.eye(4, k=3), "lies on the grid"),
        (cubes()[1:], AFFINE, "lies on the grid"),
        (np.stack([cubes()] * 2, -1), AFFINE, "2 phases, not 1"),
        (cubes() / 3, AFFINE, "is not a mask"),
        (cubes() * np.nan, AFFINE, "is not a mask"),
        (np.arange(720, dtype="i2").reshape(12, 10, 6), AFFINE, "is not a mask"),
    ],
)
def test_what_cannot_be_compared_is_refused(save, mask, affine, message):
    with pytest.raises(InputError, match=message):
        evaluate(save("a.nii", mask, affine), save("b.nii", cubes()))


def test_two_masks_of_one_case_are_refused(save):
    save("masks/a.nii", cubes())
    folder = save("masks/a.nii.gz", cubes()).parent
    with pytest.raises(InputError, match="masks of the same case"):
        evaluate(folder, folder)
