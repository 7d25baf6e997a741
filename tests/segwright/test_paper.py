"""The figures of `evaluate`, against answers worked out another way."""

import csv
import json
from xml.etree import ElementTree

import nibabel
import numpy as np
import pytest
from scipy import ndimage, stats

import segwright
from segwright.api.evaluation import NotScoredWarning
from tests.support.programs import command

AFFINE = np.diag([2.0, 2.0, 5.0, 1.0])
SLAB_ML = 4 * 3 * 0.02
TRUE = {f"patient00{n}_frame{t}": size for n in range(6) for t, size in (("01", 12 + n), ("09", 6))}
OURS = dict(zip(TRUE, [13, 6, 11, 8, 14, 5, 18, 7, 16, 6, 15, 9], strict=True))


def slabs(count):
    """A left ventricle of so many slabs."""
    mask = np.zeros((24, 8, 5), np.uint8)
    mask[1 : 1 + count, 2:6, 1:4] = 3
    return mask


def save(folder, sizes, ending=""):
    for name, size in sizes.items():
        (path := folder / f"{name}{ending}.nii.gz").parent.mkdir(parents=True, exist_ok=True)
        nibabel.Nifti1Image(slabs(size), AFFINE).to_filename(path)
    return folder


def row(rows, **wanted):
    (found,) = (each for each in rows if wanted.items() <= each.items())
    return found


def dices(sizes):
    a, b = np.array([*sizes.values()]), np.array([*TRUE.values()])
    return 2 * np.minimum(a, b) / (a + b)


@pytest.fixture
def folders(tmp_path):
    return save(tmp_path / "ours", OURS), save(tmp_path / "true", TRUE, "_gt")


def test_deviations_intervals_and_limits_of_agreement(folders):
    report = segwright.evaluate(*folders)
    dice = row(report["statistics"], label="left_ventricle", metric="dice")
    assert (dice["mean"], dice["sd"]) == pytest.approx(
        (dices(OURS).mean(), dices(OURS).std(ddof=1))
    )
    by_patient = dices(OURS).reshape(6, 2).mean(1)
    interval = stats.bootstrap(
        [by_patient], np.mean, method="percentile", rng=0
    ).confidence_interval
    assert (dice["ci_low"], dice["ci_high"]) == pytest.approx(interval, abs=0.005)

    ours, true = (np.reshape([*sizes.values()], (6, 2)) for sizes in (OURS, TRUE))
    for name, errors in {
        "left_ventricle_ml": (ours - true).ravel() * SLAB_ML,
        "lv_edv_ml": (ours - true)[:, 0] * SLAB_ML,
        "lv_ef_percent": 100 * (true[:, 1] / true[:, 0] - ours[:, 1] / ours[:, 0]),
    }.items():
        found = row(report["agreement"], measurement=name)
        limits = errors.mean() + np.array([-1.96, 0, 1.96]) * errors.std(ddof=1)
        assert [found[x] for x in ("limit_low", "bias", "limit_high")] == pytest.approx(limits)


def test_a_comparison_is_paired_by_patient_and_all_is_written(folders, tmp_path):
    theirs = {name: size - 2 - n % 3 for n, (name, size) in enumerate(TRUE.items())}
    words = "--against", save(tmp_path / "theirs", theirs), "--out", (out := tmp_path / "paper")
    assert "p_value" in command("evaluate", *folders, *words).stdout
    with (out / "comparison.csv").open() as file:
        found = row(csv.DictReader(file), label="mean", metric="dice")
    gains = (dices(OURS) - dices(theirs)).reshape(6, 2).mean(1)
    assert float(found["difference"]) == pytest.approx(gains.mean())
    assert float(found["p_value"]) == pytest.approx(stats.wilcoxon(gains).pvalue)
    plot = ElementTree.parse(out / "bland-altman-lv_ef_percent.svg")
    assert len(plot.findall("{*}circle")) == 6

    same = segwright.evaluate(*folders, against=folders[0])["comparison"]
    assert {(each["difference"], each["p_value"]) for each in same} == {(0, 1)}
    report = segwright.evaluate(*folders, out=out)
    assert json.loads((out / "evaluation.json").read_text()) == report
    assert not (out / "comparison.csv").exists()


def test_bad_cases_are_named_and_the_rest_are_scored(folders, tmp_path):
    ours, _ = folders
    (ours / "patient000_frame01.nii.gz").write_text("damaged")
    (ours / "patient001_frame01.nii.gz").unlink()
    nibabel.Nifti1Image(slabs(3), np.eye(4)).to_filename(ours / "patient002_frame01.nii.gz")
    with pytest.warns(NotScoredWarning, match="3 case"):
        report = segwright.evaluate(*folders, out=tmp_path / "paper")
    assert (len(report["cases"]), len(report["not_scored"])) == (9, 3)
    assert row(report["agreement"], measurement="lv_ef_percent")["cases"] == 3
    assert "has no prediction" in (tmp_path / "paper/cases.csv").read_text()


def test_sites_that_share_a_name_are_told_apart(tmp_path):
    ours = save(tmp_path / "ours", {"north/a/mask": 3, "south/a/mask": 5, "b/mask": 7})
    true = save(tmp_path / "true", {"north/labels/a": 3, "south/labels/a": 5, "south/labels/b": 7})
    report = segwright.evaluate(ours, true)
    assert (report["dice"], len(report["cases"])) == (1, 3)


@pytest.mark.parametrize("tolerance_mm", [0, 2, 4.5])
def test_surface_dice_of_masks_in_memory(tolerance_mm):
    a, b = slabs(14), np.roll(slabs(9), 1, axis=1)
    edges = [(x > 0) & ~ndimage.binary_erosion(x) for x in (a, b)]
    distances = [ndimage.distance_transform_edt(~edge, (2, 2, 5)) for edge in edges]
    near = np.concatenate([distances[0][edges[1]], distances[1][edges[0]]]) <= tolerance_mm
    report = segwright.evaluate(
        a, nibabel.Nifti1Image(b, AFFINE), affine=AFFINE, tolerance_mm=tolerance_mm
    )
    assert report["surface_dice"] == pytest.approx(near.mean())


def test_a_cine_that_is_drawn_in_two_phases_gives_an_ejection_fraction():
    ours, true = (np.stack(list(map(slabs, sizes)), -1) for sizes in ([10, 7, 4], [10, 0, 5]))
    report = segwright.evaluate(ours, true, affine=AFFINE, model="cardiac")
    assert list(report["cases"]) == ["case phase 0", "case phase 2"]
    assert row(report["agreement"], measurement="lv_ef_percent")["bias"] == pytest.approx(10)
