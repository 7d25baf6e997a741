"""Services that run, but cannot do their work, say so."""

import json
import subprocess
import sys

import pytest
import requests

from segwright.doctor import diagnose
from segwright_shared.workspace import services
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.services import leading, registered, release, running_services
from tests.support.http import nifti_bytes
from tests.support.programs import eventually, free_port
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        stack.up("redis", "triton", "jobs", "gateway")
        yield stack


def release_check():
    return next(check for check in diagnose() if check.name == "release")


def test_the_doctor_names_services_of_another_release(workspace, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with registered(workspace, "searcher"), leading(workspace, "searcher"):
        assert release_check().ok
    monkeypatch.setattr(services, "release", lambda: "9.9+abc")
    # The first release holds only its lock.
    with registered(workspace, "training-worker"), lock(workspace, "jobs-worker", shared=True):
        check = release_check()
    assert not check.ok and release() in check.message
    assert "training-worker on" in check.message and "is 9.9+abc" in check.message
    assert "a jobs-worker is of the first release" in check.message
    assert not running_services(workspace)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["Redis does not answer", "is empty", "not the one that sends"])
def test_a_trainer_that_cannot_work_says_why_and_is_unhealthy(stack, tmp_path, fault):
    (home := tmp_path / "mounted").mkdir()
    if fault == "not the one that sends":
        (home / "datasets").mkdir()
    cut_off = {"SEGWRIGHT_BROKER_URL": f"redis://127.0.0.1:{free_port()}/0"}
    stack.overrides["trainer"] = cut_off if "Redis" in fault else {"SEGWRIGHT_HOME": str(home)}
    (stack.folder / "trainer.log").unlink(missing_ok=True)
    stack.start("trainer")
    eventually(lambda: fault in stack.log("trainer"))
    answer = stack.health_check("trainer")
    stack.stop("trainer")
    assert (answer.returncode, fault in answer.stderr) == (1, True), answer.stderr


@pytest.mark.slow
def test_a_worker_on_another_workspace_takes_no_task(stack, tmp_path):
    stack.overrides["jobs-2"] = {"SEGWRIGHT_HOME": str(tmp_path / "other")}
    stack.start("jobs-2")
    eventually(lambda: "is empty" in stack.log("jobs-2"))
    job = stack.request("POST", "/v1/models/cardiac/jobs", data=nifti_bytes()).headers["Location"]
    eventually(lambda: stack.request("GET", job).json()["finished"])
    assert not list((tmp_path / "other").glob("locks/services/*"))
    command = [sys.executable, "-m", "segwright", "doctor", "--json"]
    said = subprocess.run(command, env=stack.environment("jobs-2"), capture_output=True).stdout
    stack.stop("jobs-2")
    assert not {check["name"]: check["ok"] for check in json.loads(said)}["workspace"]


@pytest.mark.slow
def test_a_triton_that_can_load_no_model_is_not_ready(stack, tmp_path):
    stack.stop("triton")
    paths, stack.local = stack.local, stack.local | {"/workspace": str(tmp_path)}
    (tmp_path / "models").mkdir()
    stack.up("triton")
    stack.local = paths
    public, private = requests.get(f"{stack.url}/readyz"), stack.request("GET", "/readyz")
    assert (public.status_code, public.json()["checks"]["runtime"]) == (503, False)
    assert "can load no model" in public.text and ".v1" not in public.text
    assert "Triton cannot load" in private.text and ".v1" in private.text
    stack.stop("triton")
    stack.up("triton")
    eventually(lambda: stack.is_healthy("gateway"), pause_s=0.5)
