"""Datasets as they lie on the disk, with or without a description."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from segwright.demo.phantoms import phantom
from segwright_shared.datasets.register import add_dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.nifti import write_nifti
from segwright_shared.labels import values_by_name
from tests.support.files import save_segments, save_with_itk

NUMBERS = (1, 2, 10)
CASES = {n: phantom(n, 32, 4) for n in NUMBERS}
NAMES = {"crescent": 1, "wall": 2, "cavity": 3}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def save(root):
    def save(volume, name):
        (write_nifti if ".nii" in name.lower() else save_with_itk)(volume, root / name)

    return save


@pytest.fixture
def lay_out(save):
    def lay_out(*images, mask, change=lambda mask: mask):
        for n, (image, labels) in CASES.items():
            for channel, name in enumerate(images):
                save(replace(image, data=image.data + channel), name.format(n=n))
            save(replace(labels, data=change(labels.data)), mask.format(n=n))

    return lay_out


@pytest.fixture
def add(workspace, root):
    def add(labels=None):
        """The dataset, and each case's channels and mask by the number of its phantom."""
        datasets, file = DatasetRegistry(workspace), root.with_name("labels.yaml")
        file.write_text(labels or "")
        dataset, stored = add_dataset(datasets, "x", root, labels_file=labels and file), {}
        for case in dataset.cases:
            study, mask = datasets.read_case(dataset, case)
            first = study.channels[0].data
            (n,) = (n for n in NUMBERS if np.ptp(first - CASES[n][0].data) == 0)
            stored[n] = [int((x.data - CASES[n][0].data).max()) for x in study.channels], mask
        return dataset, stored

    return add


def assert_masks(stored, change=lambda mask: mask):
    assert sorted(stored) == list(NUMBERS)
    for n, (_, mask) in stored.items():
        assert np.array_equal(mask.data, change(CASES[n][1].data))


def describe(root, **fields):
    fields = {"channel_names": {"0": "MR"}, "labels": {"background": 0, **NAMES}} | fields
    (root / "dataset.json").write_text(json.dumps(fields, indent=1))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/case{n}.nii.gz", "labels/case{n}.nii.gz"),
        ("Images/Case_{n}.NII.GZ", "Masks/case_{n:03}_mask.nii"),
        ("imagesTr/la_{n:03}_0000.nii.gz", "labelsTr/la_{n:03}.nii.gz"),
        ("img/img{n:04}.nii.gz", "label/label{n:04}.nii.gz"),
        ("volume-{n}.nii", "segmentation-{n}.nii"),
        ("Case{n:02}.mhd", "Case{n:02}_segmentation.mhd"),
        ("scans/p{n}.nrrd", "ground truth/p{n}-label.nrrd"),
        ("MR/{n}.hdr", "GT/{n}.mha"),
        ("case_{n:05}/imaging.nii.gz", "case_{n:05}/segmentation.nii.gz"),
        ("Patient {n}/Patient {n}.nii.gz", "Patient {n}/GT.nii.gz"),
        ("train/images/{n}.nii.gz", "train/labels/{n}_seg.nii.gz"),
        ("p{n}.nrrd", "p{n}.seg.nrrd"),
        ("sub-{n}/sub-{n}_acq-tse_run-1_T2w.nii", "derivatives/x/sub-{n}/sub-{n}_dseg.nii"),
        ("a/p{n}.nii.gz", "b/p{n}.nii.gz"),
        ("p{n}/t2.nii.gz", "p{n}/prostate.nii.gz"),
        (
            "sub-{n}/anat/sub-{n}_T2w.nii.gz",
            "derivatives/labels/sub-{n}/anat/sub-{n}_T2w_seg-manual.nii.gz",
        ),
    ],
)
def test_images_find_their_masks(lay_out, add, image, mask):
    lay_out(image, mask=mask)
    dataset, stored = add()
    assert_masks(stored)
    assert len(dataset.patients) == 3 and [x.value for x in dataset.labels] == [1, 2, 3]


@pytest.mark.parametrize(
    ("pattern", "channels", "mask"),
    [
        ("BraTS_{n:03}/BraTS_{n:03}_%s.nii.gz", "flair t1 t1ce t2", "seg"),
        ("BraTS-GLI-{n:05}-000/BraTS-GLI-{n:05}-000-%s.nii.gz", "t1c t1n t2f t2w", "seg"),
        ("sub-{n}/ses-1/anat/sub-{n}_ses-1_%s.nii.gz", "FLAIR T1w", "label-L_mask"),
        ("CHUM-{n}__%s.nii.gz", "CT PT", "mask"),
        ("p{n}_%s.nii.gz", "fat water", "mask"),
    ],
)
def test_a_cases_images_are_its_channels(lay_out, add, pattern, channels, mask):
    lay_out(*(pattern % name for name in channels.split()), mask=pattern % mask)
    dataset, stored = add()
    assert_masks(stored)
    assert [channel.name for channel in dataset.channels] == channels.split()
    assert all(order == list(range(len(order))) for order, _ in stored.values())


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("s{n:04}/ct.nii.gz", "s{n:04}/segmentations/{name}.nii.gz"),
        ("0522c{n:04}/img.nrrd", "0522c{n:04}/structures/{name}.nrrd"),
        ("images/p{n}.nii.gz", "labels/p{n}_{name}.nii.gz"),
        ("images/p{n}.nii.gz", "masks/{name}/p{n}.nii.gz"),
        ("p{n}/image.nii.gz", "p{n}/mask_{name}.nii.gz"),
    ],
)
def test_a_binary_mask_for_each_structure(lay_out, add, image, mask):
    for name, value in NAMES.items():
        named = mask.replace("{name}", name)
        lay_out(image, mask=named, change=lambda x, value=value: np.uint8(x == value))
    dataset, stored = add()
    assert {label.name for label in dataset.labels} == set(NAMES)
    values = {label.name: label.value for label in dataset.labels}
    assert_masks(stored, lambda x: np.array([0, *map(values.get, NAMES)])[x])


@pytest.mark.parametrize(
    ("images", "masks", "unlabelled"),
    [("imagesTr", "labelsTr", "imagesTs"), ("train/images", "train/masks", "test/images")],
)
def test_images_for_testing_are_left_out(lay_out, save, add, images, masks, unlabelled):
    lay_out(images + "/la_{n}.nii", mask=masks + "/la_{n}.nii")
    save(CASES[2][0], f"{unlabelled}/la_1.nii")
    dataset, stored = add()
    assert_masks(stored)
    assert dataset.patients == {"la_1", "la_2", "la_10"} and unlabelled in dataset.notes[0]


def test_a_vertebra_is_no_contrast(lay_out, add):
    for value, name in enumerate(names := ["vertebrae_L1", "vertebrae_T1", "vertebrae_T2"], 1):
        mask = f"s{{n}}/segmentations/{name}.nii"
        lay_out("s{n}/ct.nii", mask=mask, change=lambda x, value=value: np.uint8(x == value))
    assert [label.name for label in add()[0].labels] == names


@pytest.mark.parametrize("case", ["{n}/{n}_SA_%s", "p{n}_%s", "patient{n}/%s"])
def test_a_patients_phases_stay_together(workspace, root, lay_out, case):
    lay_out(case % "ED.nii", mask=case % "ED_gt.nii")
    lay_out(case % "ES.nii", case % "ES.nii", mask=case % "ES_gt.nii")  # The second differs by 1.
    dataset = add_dataset(DatasetRegistry(workspace), "x", root)
    assert (len(dataset.cases), len(dataset.patients)) == (6, 3)


def test_slicers_segments_are_matched_by_name_and_keep_their_nesting(root, save, add):
    for n, (image, mask) in CASES.items():
        segments = {"whole tumour": mask.data > 0, "core": mask.data > 1, "Rim": mask.data == 2}
        save(image, f"p{n}/scan.nrrd")
        segments = dict(sorted(segments.items(), reverse=n == 2))
        save_segments(segments, mask.affine, root / f"p{n}/Segmentation.seg.nrrd")
    dataset, stored = add()
    values = values_by_name(dataset.labels)
    for n, (_, mask) in stored.items():
        for name, own in (("whole tumour", (1, 2, 3)), ("core", (2, 3)), ("Rim", (2,))):
            assert np.array_equal(np.isin(mask.data, values[name]), np.isin(CASES[n][1].data, own))


def test_the_command_prints_what_it_paired_and_what_it_left_out(lay_out, save, root):
    lay_out("images/p{n}.nii.gz", mask="labels/p{n}_gt.nii.gz")
    save(CASES[1][0], "images/p7.nii.gz")
    command = [sys.executable, "-m", "segwright", "dataset", "add", "x", root]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "p10: images/p10.nii.gz with labels/p10_gt.nii.gz" in done.stdout
    assert "left out: images/p7.nii.gz" in done.stderr


@pytest.mark.parametrize(
    ("extra", "is_mask", "cause"),
    [
        ("labels/p1_rater2.nii.gz", True, "p1: it is not clear what .* show"),
        ("labels/rater2/p1.nii.gz", True, "p1: it is not clear what .* show"),
        ("labels/p3.nii.gz", True, "labels/p3.nii.gz: no image is named like"),
        ("images/p1_img.nrrd", False, "p1: .* all fit labels/p1.nii.gz"),
    ],
)
def test_what_is_ambiguous_is_named(lay_out, save, add, extra, is_mask, cause):
    lay_out("images/p{n}.nii.gz", mask="labels/p{n}.nii.gz")
    save(CASES[2][is_mask], extra)
    with pytest.raises(InputError, match=cause):
        add()


def test_a_missing_channel_and_masks_that_fit_no_image_are_named(lay_out, root, add):
    lay_out("p{n}/t1.nii.gz", "p{n}/flair.nii.gz", mask="p{n}/seg.nii.gz")
    (root / "p2/t1.nii.gz").unlink()
    with pytest.raises(InputError, match=r"p2: it has p2/flair\.nii\.gz, but no t1 image"):
        add()
    for mask in root.glob("*/seg.nii.gz"):
        mask.unlink()
    with pytest.raises(InputError, match=r"5 images .* but no masks"):
        add()


@pytest.mark.parametrize("values", [(0, 255, 255, 255), (0, 1, 2, 4), (0, 200, 500, 600)])
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_the_users_values_are_kept(lay_out, add, values, dtype):
    lay_out("images/{n}.nii", mask="labels/{n}.nii", change=lambda x: np.array(values, dtype)[x])
    assert_masks(add()[1], lambda x: np.array(values)[x])


def test_a_mask_that_was_cropped_to_its_labels_is_padded(lay_out, save, add):
    lay_out("images/{n}.nii", mask="labels/{n}.nii")
    for n, (_, mask) in CASES.items():
        low, high = (pick(np.argwhere(mask.data), axis=0) for pick in (np.min, np.max))
        affine = mask.affine.copy()
        affine[:, 3] = affine @ (*low, 1)
        save(Volume(mask.data[*map(slice, low, high + 1, strict=False)], affine), f"labels/{n}.nii")
    assert_masks(add()[1])


def test_each_drawn_phase_of_a_cine_is_a_case(workspace, root, save):
    for n, (image, mask) in CASES.items():
        save(
            replace(image, data=image.data[..., None] + np.arange(5, dtype="i2")),
            f"A{n}/A{n}_sa.nii",
        )
        save(
            replace(mask, data=mask.data[..., None] * np.uint8([1, 0, 0, 1, 0])),
            f"A{n}/A{n}_sa_gt.nii",
        )
    datasets = DatasetRegistry(workspace)
    dataset = add_dataset(datasets, "x", root)
    assert (len(dataset.cases), len(dataset.patients)) == (6, 3)
    study, _ = datasets.read_case(dataset, dataset.cases[1])
    assert np.array_equal(study.channels[0].data, CASES[1][0].data + 3)


@pytest.mark.parametrize("key", ["dataset", "training"])
def test_a_description_may_list_its_files(lay_out, root, add, key):
    lay_out("raw/p{n}_0000.nrrd", "raw/p{n}_0001.nrrd", mask="drawn/p{n}.nrrd")
    cases = {f"p{n}": {"label": f"drawn/p{n}.nrrd"} for n in NUMBERS}
    listings = {
        "dataset": {
            p: x | {"images": [f"raw/{p}_{c:04}.nrrd" for c in (0, 1)]} for p, x in cases.items()
        },
        "training": [x | {"image": f"./raw/{p}_0000.nrrd"} for p, x in cases.items()],
    }
    describe(root, channel_names={0: "T2", 1: "ADC"}, file_ending=".nrrd", **{key: listings[key]})
    dataset, stored = add()
    assert_masks(stored)
    assert [order for order, _ in stored.values()] == [[0, 1]] * 3
    assert {case.id for case in dataset.cases} == set(cases)


def test_nnunets_regions_and_ignore(lay_out, root, add):
    def with_gap(mask):
        return np.where(np.arange(4) == 1, np.uint8(4), mask)

    lay_out("imagesTr/p{n}_0000.nii.gz", mask="labelsTr/p{n}.nii.gz", change=with_gap)
    regions = {"whole tumor": [1, 2, 3], "tumor core": [2, 3], "enhancing tumor": 3}
    describe(root, labels={"background": 0, **regions, "ignore": 4}, regions_class_order=[1, 2, 3])
    dataset, stored = add()
    values = values_by_name(dataset.labels)
    assert [values[name] for name in regions] == [(1, 2, 3), (2, 3), (3,)]
    assert "ignore" not in values
    assert_masks(stored, lambda x: x * (np.arange(4) != 1))
    assert all(mask.unlabelled[:, :, 1].all() for _, mask in stored.values())


def test_an_organ_that_a_case_has_no_file_for_was_not_drawn(lay_out, root, add):
    for name, value in NAMES.items():
        mask = f"p{{n}}/masks/{name}.nii"
        lay_out("p{n}/image.nii", mask=mask, change=lambda x, value=value: np.uint8(x == value))
    (root / "p2/masks/wall.nii").unlink()
    dataset, stored = add()
    (wall,) = (label.value for label in dataset.labels if label.name == "wall")
    assert {n: mask.undrawn for n, (_, mask) in stored.items()} == {1: (), 2: (wall,), 10: ()}


def test_a_labels_file_names_values_and_regions(lay_out, add):
    lay_out("images/{n}.nii", mask="labels/{n}.nii")
    dataset, _ = add("labels:\n  1: oedema\n  2: necrosis\n  3: rim\n  core: [necrosis, 3]\n")
    wanted = {"oedema": (1,), "necrosis": (2,), "rim": (3,), "core": (2, 3)}
    assert values_by_name(dataset.labels) == wanted


@pytest.mark.parametrize(
    "labels", ["{1: 'crescent', 2: 'wall', 3: 'cavity'}", "{Crescent: 1, Wall: 2, Cavity: 3}"]
)
def test_a_labels_file_renumbers_named_structures_and_does_not_swap_them(lay_out, add, labels):
    for name, value in NAMES.items():
        mask = f"p{{n}}/masks/{name}.nii"
        lay_out("p{n}/image.nii", mask=mask, change=lambda x, value=value: np.uint8(x == value))
    dataset, stored = add(f"labels: {labels}")
    assert {label.name.lower(): label.value for label in dataset.labels} == NAMES
    assert_masks(stored)


def test_a_malformed_file_is_named_with_its_line(lay_out, root, add):
    lay_out("imagesTr/p{n}_0000.nii.gz", mask="labelsTr/p{n}.nii.gz")
    with pytest.raises(InputError, match=r"labels\.yaml .* line 3"):
        add("labels:\n  1: a\n 2: b\n")
    (root / "dataset.json").write_text('{\n "labels": {"a": 1}\n "channel_names": {"0": "MR"}\n}')
    with pytest.raises(InputError, match=r"dataset\.json .* line 3"):
        add()
