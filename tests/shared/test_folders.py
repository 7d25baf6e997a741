"""A folder is read whole, or refused."""

import itertools
import os
import shutil
import subprocess
import sys

import pytest

import segwright
from segwright.api.evaluation import evaluate
from segwright_shared.errors import InputError
from segwright_shared.io.folders import distinct, files_under
from segwright_shared.io.inputs import read_volume
from segwright_shared.io.nifti import write_nifti
from tests.support.dicom import zipped
from tests.support.http import dicom_slices
from tests.support.models import publish_threshold_model
from tests.support.programs import program
from tests.support.training import phantom_cases, write_dataset


def command(*words):
    """Run `segwright` bound by permissions, which root is not until it drops that right."""
    rights = "-dac_override,-dac_read_search"
    prefix = [] if os.geteuid() else [program("setpriv"), f"--bounding-set={rights}"]
    words = [*prefix, sys.executable, "-m", "segwright", *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True)


def write_study(folder):
    for number, content in enumerate(dicom_slices()):
        (folder / f"slice{number}").mkdir(parents=True)
        (folder / f"slice{number}" / "IM1").write_bytes(content)
    return folder


def write_patients(folder, layout="{0}/{0}_frame01.nii.gz {0}/{0}_frame01_gt.nii.gz"):
    for number, ([image], mask) in enumerate(phantom_cases(3)):
        *images, label = (folder / name for name in layout.format(f"p{number}").split())
        for path in images:
            write_nifti(image, path)
        write_nifti(type(mask)(mask.data.clip(0, 2), mask.affine), label)
    return folder


@pytest.fixture
def study(tmp_path):
    return write_study(tmp_path / "study")


def test_links_are_followed_and_loops_end(study, tmp_path):
    (study / "slice0").symlink_to((study / "slice0").rename(tmp_path / "elsewhere"))
    (study / "slice1/IM1").symlink_to((study / "slice1/IM1").rename(tmp_path / "image"))
    (tmp_path / "another patient").write_bytes(dicom_slices(seed=1)[0])
    for name, target in {"self": ".", "up": "..", "top": "/", "again": "slice2"}.items():
        (study / name).symlink_to(target)
    (tmp_path / "elsewhere/back").symlink_to(study)
    os.mkfifo(study / "pipe")
    (study / "device").symlink_to("/dev/zero")
    assert len(list(files_under(study, repeats=False))) == 4
    assert read_volume(study).shape[2] == 4


def test_folders_that_all_link_to_each_other_are_listed_under_their_own_names(tmp_path):
    files = [tmp_path / "all" / f"{number:02}" / "scan" for number in range(14)]
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    for one, other in itertools.permutations([file.parent for file in files], 2):
        (one / other.name).symlink_to(other)
    assert distinct(list(files_under(tmp_path / "all"))) == files


@pytest.mark.parametrize(
    ("target", "said"), [("/not/mounted", "/not/mounted does not exist"), ("slice0", "to itself")]
)
def test_a_link_that_leads_nowhere_is_refused(study, target, said):
    shutil.rmtree(study / "slice0")
    (study / "slice0").symlink_to(target)
    for given in (study, study / "slice0"):
        with pytest.raises(InputError, match=f"slice0 is a .*{said}"):
            read_volume(given)


def test_zips_are_read_to_a_depth_and_never_dropped(study):
    first = study / "slice0/IM1"
    for _ in range(6):
        first.write_bytes(zipped({"inner": first.read_bytes()}))
    assert read_volume(study).shape[2] == 4
    first.write_bytes(zipped({"inner": first.read_bytes()}))
    with pytest.raises(InputError, match="nested too deeply"):
        read_volume(study)


def test_each_refuses_only_the_studies_that_cannot_be_read_whole(workspace, tmp_path):
    publish_threshold_model(workspace)
    modes = {"closed/slice0": 0, "listed/slice0": 0o444, "entered/slice0": 0o111}
    modes |= {"file/slice0/IM1": 0, "root": 0, "above": 0}
    names = ["closed", "listed", "entered", "file", "root", "above/under", "littered"]
    studies = [write_study(tmp_path / name) for name in names]
    (tmp_path / "littered/lost+found").mkdir(mode=0)
    for name in ("README", "viewer.exe", "notes.txt", ".DS_Store"):
        (tmp_path / "littered" / name).touch(mode=0)
    (tmp_path / "littered/manual.pdf").symlink_to("gone")
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "pipe")
    for name, mode in modes.items():
        (tmp_path / name).chmod(mode)
    given = [*studies, tmp_path / "loop", tmp_path / "pipe"]
    answer = command("segment", *given, "--each", "--model", "bright", "--out", tmp_path / "out")
    for name in modes:
        (tmp_path / name).chmod(0o700)
    assert answer.returncode == 2, answer.stderr
    assert [path.parent.name for path in tmp_path.glob("out/*/result.json")] == ["littered"]
    for name in [*list(modes)[:-1], "above/under"]:
        assert f"{name} cannot be read: permission denied. User id {os.geteuid()} " in answer.stderr
    assert "loop is a link" in answer.stderr and "pipe is a pipe" in answer.stderr


def test_a_dataset_or_a_score_never_leaves_out_an_unreadable_patient(workspace, tmp_path):
    folder = write_patients(tmp_path / "scans")
    predictions = shutil.copytree(folder, tmp_path / "predictions")
    (folder / "patients.csv").touch(mode=0)
    (folder / "p1").chmod(0)
    added, scored = command("dataset", "add", "x", folder), command("evaluate", predictions, folder)
    (folder / "p1").chmod(0o700)
    assert (added.returncode, scored.returncode) == (2, 2)
    assert "p1 cannot be read" in added.stderr and "patients.csv cannot be read" in added.stderr
    assert "p1 cannot be read" in scored.stderr and "patients.csv" not in scored.stderr
    assert not list(workspace.datasets.glob("*"))


def test_a_patient_that_two_paths_lead_to_is_one_case(tmp_path):
    folder = write_patients(tmp_path / "scans")
    (folder / "p0").symlink_to((folder / "p0").rename(tmp_path / "elsewhere"))
    (folder / "also").symlink_to(tmp_path / "elsewhere")
    (folder / "latest").symlink_to("p2")
    cases = ["p0_frame01", "p1_frame01", "p2_frame01"]
    assert [case.id for case in segwright.add_dataset("acdc", folder).cases] == cases
    assert sorted(evaluate(folder, folder)["cases"]) == cases


def test_a_link_can_give_a_folder_the_name_that_a_layout_needs(tmp_path):
    folder = write_dataset(tmp_path / "nnunet", phantom_cases(3), {"a": 1, "b": 2, "c": 3})
    (folder / "imagesTr").symlink_to((folder / "imagesTr").rename(folder / "all"))
    assert len(segwright.add_dataset("nnunet", folder).cases) == 3

    folder = write_patients(tmp_path / "wmh", "{0}/orig/FLAIR.nii {0}/orig/T1.nii {0}/wmh.nii")
    for patient in list(folder.iterdir()):
        (patient / "pre").symlink_to("orig")
    (folder / "latest").symlink_to("p2")
    assert [case.id for case in segwright.add_dataset("wmh", folder).cases] == ["p0", "p1", "p2"]
