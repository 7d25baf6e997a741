"""What `dataset add` infers of labels and channels, what the user can set, and the splits."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import segwright
from segwright.cli import app
from segwright_searcher.planning.dense import DensePlanner
from segwright_shared.channels import Channel
from segwright_shared.datasets.dataset import Case, Dataset, Parts
from segwright_shared.datasets.layouts.packed import pack_dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import split
from segwright_shared.labels import Label
from segwright_shared.vocabulary.contrasts import contrast_named
from segwright_shared.vocabulary.sides import side_named
from tests.support.bodies import LEFT, MIDDLE, RIGHT, ball, bodies, write_bodies
from tests.support.programs import ROOT
from tests.support.training import phantom_cases, write_dataset


@pytest.mark.parametrize(
    ("side", "names"),
    [
        ("left", "kidney_left,left_kidney,Parotid_L,L_Lung,Lt Femur,LeftLung,leftkidney,LParotid"),
        ("left", "Niere links,linke Niere,rein gauche,left lateral ventricle,Lung-L1 L,KIDNEY (L)"),
        ("right", "Rt,kidney.R,RtLung,ParotidR,rechter Lappen,riñón derecho,rene dx,kidneyright"),
        (None, "left_ventricle,Right Atrium,LeftVentricle,LV,RV,liver,L1,vertebra_L5,cleft,bright"),
        (None, "left and right hippocampus,lesion,rectum,left_ventricular_wall,label_1"),
    ],
)
def test_a_side_is_read_in_its_usual_spellings(side, names):
    assert {name: side_named(name) for name in names.split(",")} == dict.fromkeys(
        names.split(","), side
    )


@pytest.mark.parametrize(
    ("contrast", "names"),
    [
        (
            "T1c",
            "AX T1 POST,T1+C,t1 c+,T1ce,t1c,T1-c,POST GAD AX T1,t1_mprage_KM,T1WI+C,CE T1,ceT1",
        ),
        ("T1c", "SAG T1 C-SPINE POST,T1 FLAIR +C,T1 GD PRE-OP,T1 w/ contrast,t1_post_0000"),
        ("T1", "AX T1 PRE,SAG T1 C-SPINE,AX T1 C-,T1 -C,T1 PRE GD,t1 ohne KM,T1 W/O CONTRAST,t1n"),
        ("T1", "T1 non-contrast,SAG T1 C SPINE,T1 C1-C7,T1 POST-OP,T1 post fossa,T1 COR,T1 FLAIR"),
        ("FLAIR", "T2 FLAIR,FLAIR POST,BraTS-t2f"),
    ],
)
def test_only_a_scan_after_contrast_is_t1c(contrast, names):
    found = {name: contrast_named(name) for name in names.split(",")}
    assert found == dict.fromkeys(found, contrast)


def add(tmp_path, parts, names, patients=8, labels=None, **options):
    folder = write_bodies(tmp_path / "scans", bodies(patients, parts, **options), names)
    if labels:
        (tmp_path / "labels.yaml").write_text(labels)
    return segwright.add_dataset("scans", folder, labels and tmp_path / "labels.yaml")


def augmentation(dataset):
    planner = DensePlanner()
    return planner.recipe(dataset, planner.config(dataset)).augmentation


def unequal_pair(number, rng):
    return [(1, ball(LEFT, (10, 16, 10), rng)), (2, ball(RIGHT, (10, 12, 10), rng))]


def lone(number, rng):
    return [(1, ball(LEFT, 10, rng)), (0, ball(RIGHT, 10, rng))]


@pytest.mark.parametrize("thickness_mm", [4, 10], ids=["volumes", "thick slices"])
@pytest.mark.parametrize(
    ("parts", "names", "sides"),
    [
        (unequal_pair, ["kidney_left", "kidney_right"], ["left", "right"]),
        (unequal_pair, ["a", "b"], ["left", "right"]),
        (unequal_pair, ["left_ventricle", "right_ventricle"], [None, None]),
        (lone, ["left_kidney"], ["left"]),
        (lone, ["kidney"], ["left"]),
    ],
)
def test_sides_are_never_mirrored(tmp_path, parts, names, sides, thickness_mm):
    dataset = add(tmp_path, parts, names, thickness_mm=thickness_mm)
    assert [label.side for label in dataset.labels] == sides
    assert not augmentation(dataset).mirror[2] and augmentation(dataset).rotation_degrees < 45


def test_labels_that_differ_by_height_are_mirrored_only_across_it(workspace, tmp_path):
    def parts(number, rng):
        return [(1, ball((0, 0, -15), 10, rng)), (2, ball((0, 0, 15), 10, rng))]

    dataset = add(tmp_path, parts, ["upper", "lower"], thickness_mm=10)
    assert augmentation(dataset).mirror == (False, True, True)
    pack_dataset(DatasetRegistry(workspace), "scans", tmp_path / "pack.npz")
    assert (
        segwright.add_dataset("carried", tmp_path / "pack.npz").mirror_axes == dataset.mirror_axes
    )


def test_head_and_neck_has_two_sides(data):
    dataset = segwright.add_dataset("neck", data / "head_neck")
    assert [label.side for label in dataset.labels] == [None, None, "right", "left", None]


def liver_and_lesions(number, rng):
    spots = [(2, ball((x, 0, 0), 4, rng)) for x in (-16, 0, 16)[: 1 + number % 3]]
    return [(1, ball(MIDDLE, 28, rng)), *spots]


@pytest.mark.parametrize("name", ["lesion", "Liver Mets", "tumor", "label_2"])
def test_each_label_has_its_own_kind(tmp_path, name):
    dataset = add(tmp_path, liver_and_lesions, ["liver", name])
    assert [label.kind for label in dataset.labels] == ["organ", "lesions"]


def test_the_user_has_the_last_word(tmp_path):
    text = """
    Labels:
      1: {name: spleen, side: None}
      B: {Kind: Lesion, side: none}
    channels: {0: {contrast: t2}}
    """
    dataset = add(tmp_path, unequal_pair, ["a", "b"], labels=text)
    assert [(x.name, x.kind, x.side) for x in dataset.labels] == [
        ("spleen", "organ", None),
        ("b", "lesions", None),
    ]
    assert (dataset.channels[0].shows, dataset.mirror_axes) == ("T2", (True, True, True))
    with pytest.raises(segwright.InputError, match="describes its labels otherwise"):
        add(tmp_path, unequal_pair, ["a", "b"], labels=text.replace("t2", "t1"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("labels: {3: spleen}", "3 is not among the dataset's labels: 1 a, 2 b"),
        ("labels: {1: b}", "a name of its own"),
        ("labels: {1: {sides: left}}", "takes the keys name, kind, side"),
        ("labels: {1: {side: up}}", "'left' or 'right'"),
        ("labels: {1: x, 1: y}", "1 is repeated"),
        ("labels: [x, y]", "as in `1: liver`"),
        ("1: spleen", "takes the keys labels, channels"),
    ],
)
def test_a_faulty_labels_file_is_refused_with_its_fault(tmp_path, text, message):
    with pytest.raises(segwright.InputError, match=message):
        add(tmp_path, unequal_pair, ["a", "b"], patients=2, labels=text)


def test_cases_that_lack_a_structure_are_pointed_out(tmp_path):
    cases = bodies(12, lambda number, rng: unequal_pair(number, rng)[: 1 + number % 2])
    folder = write_bodies(tmp_path / "scans", cases, ["spleen", "liver"])
    (folder / "LICENSE.txt").write_text("Creative Commons\nAttribution 4.0")
    for words in (["add", "scans", str(folder)], ["show", "scans"]):
        done = CliRunner().invoke(app, ["dataset", *words])
        assert "6 of 12 cases lack liver: case0, case10" in done.stderr
        assert "licence: Creative Commons Attribution 4.0" in done.stdout
    shown = json.loads(CliRunner().invoke(app, ["dataset", "show", "scans", "--json"]).stdout)
    assert shown["cases"] == 12
    assert [(x["value"], x["name"], x["cases"]) for x in shown["labels"]] == [
        (1, "spleen", 12),
        (2, "liver", 6),
    ]


def test_a_format_1_dataset_is_fingerprinted_and_keeps_its_digest(workspace, tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.zip", workspace.root)
    folder = write_dataset(
        tmp_path / "s", phantom_cases(4), {"crescent": 1, "wall": 2, "cavity": 3}
    )
    stored, fresh = (segwright.add_dataset(name, folder) for name in ("phantoms", "fresh"))
    assert stored == fresh.replace(name="phantoms")


def dataset_of(labels_by_patient):
    sizes = {"shape": (1, 1, 1), "spacing_mm": (1, 1, 1), "extent_mm": (1, 1, 1)}
    cases = [
        Case(
            id=f"{n}",
            patient=f"{n}",
            digest=f"{n}",
            labelled_ml=(7 * n) % 31,
            **sizes,
            parts=dict.fromkeys({1, *values}, Parts(count=1, minor_share=0)),
        )
        for n, values in enumerate(labels_by_patient)
    ]
    return Dataset(
        name="d",
        layout="",
        digest="",
        channels=[Channel(name="MR")],
        cases=cases,
        thick_slices=True,
        labels=[Label(value=value, name=f"{value}") for value in range(1, 6)],
        mirror_axes=[True] * 3,
    )


@pytest.mark.parametrize(
    ("patients", "expected"), [(1, [1, 0, 0]), (3, [2, 0, 1]), (10, [7, 1, 2])]
)
def test_a_rare_label_is_learnt_first_and_scored_if_it_can_be(patients, expected):
    dataset = dataset_of([{2}] * patients + [set()] * (30 - patients))
    assert [sum(2 in case.parts for case in part) for part in split(dataset, 0)] == expected


@given(st.lists(st.sets(st.integers(2, 5), max_size=2), min_size=2, max_size=40))
def test_the_folds_score_every_patient_once(labels_by_patient):
    dataset, scored = dataset_of(labels_by_patient), Counter()
    for fold in range(min(5, len(dataset.cases))):
        training, validation, test = split(dataset, fold)
        assert training and validation
        assert sorted(case.id for case in training + validation + test) == sorted(dataset.patients)
        assert len(test or validation) <= np.ceil(len(dataset.cases) / 5)
        scored.update(case.id for case in test or validation)
    assert scored == Counter(dataset.patients)


@pytest.mark.parametrize("patients", [4, 10, 23, 79])
def test_without_rare_labels_the_split_is_that_of_format_1(patients):
    dataset = dataset_of([set()] * patients)
    ordered, folds = sorted(dataset.cases, key=lambda case: case.labelled_ml), min(5, patients)
    for fold in range(folds):
        held = ordered[(fold + folds // 2) % folds :: folds]
        rest = [case for case in ordered if case not in held]
        assert split(dataset, fold)[1:] == ((rest[4::8], held) if patients >= 10 else (held, []))
