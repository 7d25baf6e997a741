import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from segwright_searcher.planning.dense import DensePlanner
from segwright_shared.datasets.layouts.packed import pack_dataset
from segwright_shared.datasets.register import add_dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import split
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.nifti import write_nifti
from tests.support.training import default_plan, phantom_cases, write_dataset

LABELS = {"crescent": 1, "wall": 2, "cavity": 3}


@pytest.fixture
def datasets(workspace):
    return DatasetRegistry(workspace)


@pytest.fixture
def folder(tmp_path):
    return write_dataset(tmp_path / "scans", phantom_cases(12), LABELS)


def shifted(volume, by_mm):
    affine = volume.affine.copy()
    affine[0, 3] += by_mm
    return replace(volume, affine=affine)


def test_acdc_is_read_with_its_true_spacing_and_mirrored(datasets, data):
    dataset = add_dataset(datasets, "acdc", data / "acdc")
    # Patients 074 and 076 have the same images.
    assert (len(dataset.cases), len({case.patient for case in dataset.cases})) == (160, 79)
    assert 200 < np.median([case.labelled_ml for case in dataset.cases]) < 500
    plan = default_plan(dataset)
    assert plan.method.preprocessing.spacing_mm == (
        None,
        pytest.approx(1.5, abs=0.1),
        pytest.approx(1.5, abs=0.1),
    )
    assert plan.recipe.augmentation.mirror == (True, True, True)
    assert [len({case.patient for case in part}) for part in split(dataset, 0)] == [55, 8, 16]


def test_the_decathlon_layout_pairs_patients_and_gets_3d_kernels(datasets, data):
    dataset = add_dataset(datasets, "hippocampus", data / "hippocampus")
    patients = {case.id: case.patient for case in dataset.cases}
    assert patients["hippocampus_003"] == patients["hippocampus_004"] != patients["hippocampus_001"]
    assert DensePlanner().config(dataset).architecture.dimensions == 3


def test_the_wmh_layout_ignores_label_2(datasets, data):
    dataset = add_dataset(datasets, "lesions", data / "lesions" / "Tabriz")
    assert [channel.name for channel in dataset.channels] == ["FLAIR", "T1"]
    assert [(label.value, label.ignored) for label in dataset.labels] == [(1, False), (2, True)]
    assert [len(part) for part in split(dataset, 0)] == [3, 1, 0]


def test_every_fault_is_listed_and_nothing_is_stored(datasets, folder):
    cases = phantom_cases(4)
    (folder / "imagesTr" / "case0_0000.nii.gz").unlink()
    write_nifti(
        replace(cases[1][1], data=cases[1][1].data * 3), folder / "labelsTr" / "case1.nii.gz"
    )
    write_nifti(shifted(cases[2][1], 4), folder / "labelsTr" / "case2.nii.gz")
    cut = folder / "imagesTr" / "case3_0000.nii.gz"
    cut.write_bytes(cut.read_bytes()[:900])
    (folder / "labelsTr" / "case4.nii.gz").unlink()
    with pytest.raises(InputError) as refusal:
        add_dataset(datasets, "bad", folder)
    faults = dict(line.strip().split(": ", 1) for line in str(refusal.value).splitlines()[1:])
    assert sorted(faults) == [f"case{n}" for n in range(5)]
    assert "case0_0000.nii.gz is missing" in faults["case0"]
    assert "holds 6, 9" in faults["case1"]
    assert "[4.0, 0.0, 0.0]" in faults["case2"] and "[0.0, 0.0, 0.0]" in faults["case2"]
    assert not list(datasets.root.iterdir())


def test_masks_as_other_tools_save_them_are_the_same_masks(datasets, folder):
    clean = add_dataset(datasets, "clean", folder)
    masks = [mask for _, mask in phantom_cases(3)]
    swap = np.array([[0, 1, 0, 0], [-1, 0, 0, 31], [0, 0, 1, 0], [0, 0, 0, 1]])
    turned = Volume(masks[0].data[:, ::-1].transpose(1, 0, 2), masks[0].affine @ swap)
    floats = replace(masks[2], data=masks[2].data + np.float32(1e-4))
    for number, mask in enumerate((turned, shifted(masks[1], 1e-5), floats)):
        write_nifti(mask, folder / "labelsTr" / f"case{number}.nii.gz")
    (folder / "imagesTr" / "._case0_0000.nii.gz").write_bytes(b"a Mac's")
    (folder / "imagesTr" / "case5_0000.nii.gz").rename(folder / "imagesTr" / "CASE5_0000.NII.GZ")
    (folder / "labelsTr").rename(folder / "LabelsTr")
    assert add_dataset(datasets, "saved", folder).digest == clean.digest


def test_a_decathlon_file_holds_its_channels_on_a_fourth_axis(datasets, tmp_path):
    for number, ([image], mask) in enumerate(phantom_cases(2)):
        both = replace(image, data=np.stack([image.data, -image.data], axis=3))
        write_nifti(both, tmp_path / "task" / "imagesTr" / f"p{number}.nii.gz")
        write_nifti(
            replace(mask, data=np.uint8(255) * (mask.data > 0)),
            tmp_path / "task" / "labelsTr" / f"p{number}.nii.gz",
        )
    pairs = [
        {"image": f"./imagesTr/p{n}.nii.gz", "label": f"./labelsTr/p{n}.nii.gz"} for n in (0, 1)
    ]
    description = {
        "modality": {0: "T2", 1: "CT"},
        "labels": {0: "none", 255: "organ"},
        "training": pairs,
    }
    (tmp_path / "task" / "dataset.json").write_text(json.dumps(description), encoding="utf-8-sig")
    dataset = add_dataset(datasets, "task", tmp_path / "task")
    assert [label.value for label in dataset.labels] == [255]
    t2, ct = dataset.channels
    assert t2.intensities is None
    assert ct.intensities.low < ct.intensities.mean < 0


@pytest.mark.parametrize(
    "table", ["case,patient\n{}", "\ufeffPatients\r\n\r\nCase ; Patient\r\n{}"]
)
def test_a_patients_cases_stay_together_in_every_fold(datasets, folder, table):
    separator = ";" if ";" in table else ","
    rows = "\n".join(f"case{n}.nii.gz{separator}p{min(n, 9)}" for n in range(12))
    (folder / "patients.csv").write_text(table.format(rows))
    dataset = add_dataset(datasets, "grouped", folder)
    tested = []
    for fold in range(5):
        parts = [{case.patient for case in part} for part in split(dataset, fold)]
        assert all(parts)
        assert sum(map(len, parts)) == len(set.union(*parts)) == 10
        tested += parts[2]
    assert len(tested) == len(set(tested)) == 10


def test_a_patients_name_is_one_however_its_accent_is_stored(datasets, folder):
    names = ["Zo\u00eb", "Zoe\u0308", *"abcdefghij"]
    rows = "".join(f"case{n},{name}\n" for n, name in enumerate(names))
    (folder / "patients.csv").write_text(f"case,patient\n{rows}", encoding="utf-8")
    assert len({case.patient for case in add_dataset(datasets, "named", folder).cases}) == 11


def test_a_case_left_out_of_the_patient_table_is_a_fault(datasets, folder):
    (folder / "patients.csv").write_text("case,patient\ncase0,a\n")
    with pytest.raises(InputError, match=r"case1: patients\.csv has no row"):
        add_dataset(datasets, "partial", folder)


def test_one_image_under_two_names_is_one_patient(datasets, folder):
    shutil.copy(
        folder / "imagesTr" / "case0_0000.nii.gz", folder / "imagesTr" / "case7_0000.nii.gz"
    )
    patients = {case.id: case.patient for case in add_dataset(datasets, "twice", folder).cases}
    assert patients["case0"] == patients["case7"]


def test_labels_that_differ_only_by_side_are_not_mirrored(datasets, tmp_path):
    cases = phantom_cases(3)
    for _, mask in cases:
        mask.data[:] = 0
        mask.data[4:10, 10:22, 1:3], mask.data[22:28, 11:22, 1:3] = 1, 2
    dataset = add_dataset(
        datasets, "kidneys", write_dataset(tmp_path / "k", cases, {"a": 1, "b": 2})
    )
    augmentation = default_plan(dataset).recipe.augmentation
    assert not any(augmentation.mirror)
    assert augmentation.rotation_degrees < 45


def test_a_name_keeps_its_scans(datasets, folder):
    first = add_dataset(datasets, "kept", folder)
    assert add_dataset(datasets, "kept", folder) == first
    write_nifti(phantom_cases(2)[1][1], folder / "labelsTr" / "case0.nii.gz")
    with pytest.raises(InputError, match="already holds other scans"):
        add_dataset(datasets, "kept", folder)
    with pytest.raises(InputError, match="cannot be a name"):
        add_dataset(datasets, "../outside", folder)


def test_a_pack_carries_a_dataset(datasets, folder, tmp_path):
    dataset = add_dataset(datasets, "here", folder)
    pack_dataset(datasets, "here", tmp_path / "pack.npz")
    carried = add_dataset(datasets, "there", tmp_path / "pack.npz")
    (study, mask), (study_there, mask_there) = (
        datasets.read_case(d, d.cases[3]) for d in (dataset, carried)
    )
    assert np.array_equal(mask.data, mask_there.data)
    assert np.array_equal(mask.affine, mask_there.affine)
    assert (
        np.corrcoef(study.channels[0].data.ravel(), study_there.channels[0].data.ravel())[0, 1]
        > 0.999
    )


def test_several_folders_make_one_dataset_and_each_fold_gets_its_share_of_each(datasets, tmp_path):
    cases = phantom_cases(15)
    north = write_dataset(tmp_path / "north", cases[:10], LABELS)
    south = write_dataset(tmp_path / "south", cases[10:], LABELS)
    (south / "patients.csv").write_text(
        "case,patient\n" + "".join(f"case{n},s{n}\n" for n in range(5))
    )
    dataset = add_dataset(datasets, "both", north, south)
    assert {"north/case0", "south/case0", "case9"} < {case.id for case in dataset.cases}
    for fold in range(5):
        assert sorted(case.source for case in split(dataset, fold).test) == [
            "north",
            "north",
            "south",
        ]

    swapped = write_dataset(tmp_path / "west", cases[:2], {"wall": 1, "crescent": 2, "cavity": 3})
    with pytest.raises(InputError, match=r"west has .* need the same labels"):
        add_dataset(datasets, "mixed", north, swapped)


def test_a_label_that_one_folder_lacks_was_not_drawn_there(datasets, tmp_path):
    cases = phantom_cases(4)
    blood = [(images, replace(mask, data=mask.data * (mask.data == 3))) for images, mask in cases]
    north = write_dataset(tmp_path / "north", blood[:2], {"cavity": 3})
    south = write_dataset(tmp_path / "south", cases[2:], {"tumour": 1, "wall": 2, "cavity": 3})
    dataset = add_dataset(datasets, "both", north, south)
    assert [case.undrawn for case in dataset.cases] == [(1, 2), (1, 2), (), ()]
