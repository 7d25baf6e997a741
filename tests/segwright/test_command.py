import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from segwright.demo.phantoms import phantom, write_phantoms
from segwright_searcher.store import SearchStore
from segwright_shared.io.nifti import write_nifti
from segwright_shared.io.readers import read_image
from tests.support.models import publish_threshold_model
from tests.support.programs import eventually

COMMAND = [sys.executable, "-m", "segwright"]


def segwright(*words, status=0):
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture
def scan(workspace, tmp_path):
    publish_threshold_model(workspace)
    write_nifti(phantom(0)[0], path := tmp_path / "scan.nii.gz")
    return path


def test_segment_writes_a_mask_and_its_volume_without_heavy_imports(scan, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = segwright("segment", scan, "--model", "bright", "--out", tmp_path / "out", "--json")
    result, mask = json.loads(done.stdout), read_image(tmp_path / "out" / "mask.nii.gz")
    assert result == json.loads((tmp_path / "out" / "result.json").read_text())
    assert result["volumes_ml"]["bright"] == pytest.approx(
        np.count_nonzero(mask.data) * 0.032, abs=0.1
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"torch", "celery", "highdicom", "flask", "SimpleITK"}


def test_each_study_has_its_own_folder_and_a_bad_one_stops_no_other(scan, tmp_path):
    (bad := tmp_path / "bad.nii.gz").write_bytes(scan.read_bytes()[:500])
    out = tmp_path / "out"
    done = segwright("segment", bad, scan, "--each", "--model", "bright", "--out", out, status=2)
    assert "bad.nii.gz" in done.stderr
    assert [path.name for path in out.iterdir() if path.is_dir()] == ["scan"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("segment", "absent.nii", "--model", "bright", "--out", "out"), "absent.nii"),
        (("segment", "scan.nii.gz", "--model", "absent", "--out", "out"), "no model"),
        (
            ("segment", "scan.nii.gz", "--model", "bright", "--out", "out", "--format", "seg"),
            "DICOM",
        ),
        (("dataset", "add", "none", "home"), "no layout"),
        (("train", "absent", "--name", "x", "--budget", "soon"), "not a duration"),
    ],
)
def test_refusals_exit_with_2_and_write_nothing(scan, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    assert message in segwright(*words, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_convert_gives_a_cine_four_axes(data, tmp_path):
    segwright("convert", data / "dicom" / "cine" / "dicom.zip", tmp_path / "cine.nii.gz")
    assert read_image(tmp_path / "cine.nii.gz").data.shape == (256, 256, 10, 20)


@pytest.mark.slow
@pytest.mark.parametrize("network", ["dense", "mdgru"])
def test_a_killed_search_resumes_when_its_command_is_run_again(workspace, tmp_path, network):
    segwright("dataset", "add", "phantoms", write_phantoms(tmp_path / "phantoms", 10))
    config = tmp_path / "config.yaml"
    config.write_text("search: {iterations: 1, perturbations: 3}\nrecipe: {batch_size: 2}")
    words = ["search", "phantoms", "--name", "ring", "--budget", "45s", "--network", network]
    words += ["--config", str(config), "--json"]
    with subprocess.Popen([*COMMAND, *words]) as first:
        eventually(lambda: any(search.trials_done for search in SearchStore(workspace).all()))
        first.send_signal(signal.SIGKILL)
    done = json.loads(segwright(*words).stdout)
    (listed,) = json.loads(segwright("searches", "--json").stdout)
    assert (listed["id"], listed["status"], listed["model"]) == (done["id"], "done", "ring:1")
    assert listed["iterations_done"] == 1
    assert done["winner"]["kind"] == network
    segwright("searches", "report", done["id"], "--out", tmp_path / "report.html")
    assert "<html" in (tmp_path / "report.html").read_text()
