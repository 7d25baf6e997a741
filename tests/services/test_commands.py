import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from segwright.cli import app
from segwright.processes import supervisor as processes
from segwright_gateway.tokens import TokenStore
from segwright_inference.runtimes.resources import cpu_threads
from segwright_shared.errors import InputError
from tests.support.models import publish_threshold_model
from tests.support.programs import free_port


def run(*words, status=0):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def test_models_are_listed_shown_and_rolled_back(workspace):
    publish_threshold_model(workspace), publish_threshold_model(workspace)
    assert "bright:2" in run("models")
    assert "0.500 (0.400 to 0.600)" in run("models", "show", "bright:1")
    run("models", "promote", "bright:1")
    versions = {card["name"]: card["version"] for card in json.loads(run("models", "--json"))}
    assert (
        versions["bright"] == json.loads(run("models", "show", "bright", "--json"))["version"] == 1
    )


def test_tokens_are_created_listed_and_revoked(workspace):
    secret = run("tokens", "create", "pacs").strip()
    assert TokenStore(workspace).find(secret).scope == "segment"
    assert json.loads(run("tokens", "--json")) == [{"name": "pacs", "scope": "segment"}]
    run("tokens", "revoke", "pacs")
    assert TokenStore(workspace).find(secret) is None


def test_the_doctor_says_what_to_fix(workspace, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    publish_threshold_model(workspace)
    assert "bright:1 runs" in run("doctor")
    monkeypatch.setenv("SEGWRIGHT_BROKER_URL", f"redis://:hidden@127.0.0.1:{free_port()}/0")
    monkeypatch.setenv("SEGWRIGHT_TRITON_URL", f"127.0.0.1:{free_port()}")
    said = run("doctor", "--json", status=1)
    faults = {check["name"]: check["message"] for check in json.loads(said) if not check["ok"]}
    assert "SEGWRIGHT_BROKER_URL" in faults["broker"]
    assert "SEGWRIGHT_TRITON_URL" in faults["runtime"]
    assert "segwright searcher" in faults["searcher"]
    assert "hidden" not in said


def test_without_torch_a_search_is_refused_with_advice(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"\[train\]"), processes.local_workers():
        pass


@pytest.mark.parametrize(
    ("name", "value"),
    [("BROKER_URL", "localhost:6379"), ("MAX_UPLOAD_MB", "lots"), ("BROKER_PASSWORD_FILE", "/no")],
)
def test_a_bad_setting_is_named(name, value):
    environment = os.environ | {f"SEGWRIGHT_{name}": value}
    command = [sys.executable, "-m", "segwright", "models"]
    answer = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert answer.returncode == 2
    assert answer.stderr.startswith(f"Error: SEGWRIGHT_{name}")


@pytest.mark.parametrize(("asked", "threads"), [("1", 1), ("64", 3), ("", 3), ("0", 3)])
def test_threads_follow_the_affinity_and_the_environment(monkeypatch, asked, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2}, raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert cpu_threads() == threads
