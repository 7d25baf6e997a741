"""A machine whose GPU cannot be used, or fails. A script stands in for nvidia-smi."""

import json
import os
import subprocess
import sys

import pytest
import requests
import torch

from segwright_gateway.app import create_app
from segwright_gateway.tokens import TokenStore
from segwright_shared.errors import SegwrightError, UnavailableError
from segwright_shared.gpus import gpus, has_gpu
from segwright_shared.queue.work import breaks_process, process_unfit
from tests.support.http import nifti_bytes, serve
from tests.support.models import publish_threshold_model
from tests.support.programs import ROOT
from tests.support.training import add_phantoms

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="This machine's GPU works.")

NVIDIA_SMI = """#!/bin/sh
case "$1" in *uuid) echo GPU-0;; *) echo "Tesla V100, 7.0, 535.54";; esac
"""
STICKY = "CUDA error: an illegal memory access was encountered"


@pytest.fixture
def old_gpu(workspace, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    publish_threshold_model(workspace)


def segwright(*words):
    command = [sys.executable, "-m", "segwright", *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    return json.loads(done.stdout), done.stderr


def says_why(text, user):
    return all(part in text for part in (f"{user} runs on the CPU", "driver 580", "V100, 7.0, 535"))


@pytest.mark.parametrize(
    ("chosen", "devices"), [(None, ["GPU-0"]), ("1, 2", ["1", "2"]), ("", []), ("-1", [])]
)
def test_a_hidden_gpu_is_no_gpu(old_gpu, monkeypatch, chosen, devices):
    if chosen is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert (gpus(), has_gpu()) == (devices, bool(devices))


def test_the_command_says_that_it_fell_to_the_cpu_and_reports_to_nobody(
    old_gpu, tmp_path, monkeypatch
):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.delenv("CI", raising=False)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    (scan := tmp_path / "scan.nii.gz").write_bytes(nifti_bytes())
    result, said = segwright("segment", scan, "--model", "bright", "--out", tmp_path / "out")
    assert result["volumes_ml"]["bright"] > 0 and says_why(said, "ONNX Runtime")
    assert not list((tmp_path / "user").rglob("*onnxruntime*"))


@pytest.mark.slow
def test_the_doctor_readyz_and_the_card_say_what_runs_where(old_gpu, workspace, tmp_path):
    faults = {
        check["name"]: check["message"] for check in segwright("doctor")[0] if not check["ok"]
    }
    assert says_why(faults["gpu"], "ONNX Runtime") and says_why(faults["training"], "torch")
    with serve(workspace) as gateway:
        public = requests.get(f"{gateway.url}/readyz").json()
        (warning,) = gateway.request("GET", "/readyz").json()["warnings"]
    assert public["runs_on"]["segmenting"] == "CPU" and "V100" not in public["warnings"][0]
    assert says_why(warning, "ONNX Runtime")
    add_phantoms(workspace, tmp_path, patients=3)
    _, said = segwright("train", "phantoms", "--name", "slow", "--budget", "5s")
    hardware = segwright("models", "show", "slow")[0]["facts"]["Hardware"]
    assert says_why(said, "torch") and says_why(hardware, "torch")
    assert hardware.startswith("Trained on CPU") and "timed on the CPU" in hardware


@pytest.mark.parametrize(
    ("error", "is_fatal"),
    [
        (RuntimeError(STICKY), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), True),
        (SegwrightError("The network cannot be loaded: CUDA failure 719: launch failure"), True),
        (RuntimeError("CUDA error: out of memory"), False),
        (UnavailableError("Triton cannot run a.v1: CUDA failure 700"), False),
        (RuntimeError("shapes do not match"), False),
    ],
)
def test_which_errors_end_a_process(error, is_fatal):
    assert breaks_process(error) == is_fatal


def test_a_gateway_answers_before_it_restarts_for_cuda(workspace):
    def fail():
        raise RuntimeError(STICKY)

    (app := create_app(workspace)).add_url_rule("/fail", view_func=fail)
    try:
        with app.test_client().get("/fail", auth=("", TokenStore(workspace).first())) as answer:
            assert answer.status_code == 503 and not process_unfit.is_set()
        assert process_unfit.is_set()
    finally:
        process_unfit.clear()


@pytest.mark.slow
def test_the_gpu_check_passes_its_rehearsal():
    command = [sys.executable, "-m", "tools.gpu_check", "--rehearse", "--budget=5s"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("between the CPU's mask") == 4
