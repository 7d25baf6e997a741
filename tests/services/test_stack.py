"""The compose file's services, on loopback: Redis, Triton, a searcher, workers and the gateway."""

import fcntl
import re

import numpy as np
import pytest
import redis
import yaml

import segwright
from segwright.demo.phantoms import phantom
from segwright_shared.metrics.masks import dice
from segwright_shared.queue.work import Work
from segwright_shared.workspace.locks import can_lock
from segwright_shared.workspace.paths import Workspace
from tests.support.dicom import zipped
from tests.support.http import RELATED, dicom_slices, nifti_bytes, related, voxels
from tests.support.kills import SEARCH, KillRun, start_everything
from tests.support.models import publish_threshold_model
from tests.support.programs import ROOT, eventually
from tests.support.stack import SERVICES, Stack


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        start_everything(stack)
        yield stack


def is_unlocked(work):
    """Whether its worker has let go of it."""
    with (work.folder / "attempts" / str(work.attempts)).open() as claim:
        return can_lock(claim, fcntl.LOCK_SH)


def test_only_the_gateway_is_published_and_nothing_runs_as_root():
    usual = {name: each for name, each in SERVICES.items() if "profiles" not in each}
    assert [name for name, service in usual.items() if "ports" in service] == ["gateway"]
    for service in SERVICES.values():
        assert service["user"] == "10001:10001"
        assert "max-size" in service["logging"]["options"]
        assert "SEGWRIGHT_TOKEN" not in service.get("environment", {})
        assert "healthcheck" in service or service["restart"] == "no"
        assert all("127.0.0.1" in port for port in service.get("ports", []))
    assert "models:/workspace/models:ro" in SERVICES["triton"]["volumes"]
    assert not any(each.startswith("workspace:") for each in SERVICES["triton"]["volumes"])


def test_the_cpu_override_covers_every_service_that_wants_a_gpu():
    override = yaml.load((ROOT / "deploy" / "compose.cpu.yml").read_text(), yaml.BaseLoader)
    assert set(override["services"]) == {name for name in SERVICES if "deploy" in SERVICES[name]}


def test_no_new_container_takes_over_the_shared_memory():
    mounts = (each for service in SERVICES.values() for each in service.get("volumes", []))
    assert {each for each in mounts if "/dev/shm" in each} == {"tensors:/dev/shm:nocopy"}


def test_only_the_gpus_image_has_cuda_and_it_has_all_that_onnx_runtime_loads():
    locks = {path.stem: path.read_text() for path in ROOT.glob("deploy/locks/*.txt")}
    assert [name for name, text in locks.items() if "nvidia-" in text] == ["trainer-gpu"]
    assert all(f"nvidia-{name}" in locks["trainer-gpu"] for name in ("cublas", "cudnn", "curand"))
    assert re.search(r"(?m)^torch==.*\+cpu$", locks["trainer-cpu"])


@pytest.mark.slow
def test_a_posted_search_ends_with_dicom_segmented_through_triton(stack, tmp_path, monkeypatch):
    search = stack.request("POST", "/v1/searches", json=SEARCH | {"name": "first"})
    route = search.headers["Location"]
    eventually(lambda: stack.request("GET", route).json()["stage"] in ("done", "failed"), 600, 1)
    search = stack.request("GET", route).json()
    assert (search["status"], search["model"]) == ("done", "first:1"), search["error"]
    assert all("has started" in stack.log(name) for name in ("trainer", "trainer-2"))

    slices = dicom_slices(seed=99, size=64, slices=6)
    headers = {"Content-Type": RELATED}
    served = stack.request(
        "POST", "/v1/models/first/segment", data=related(slices), headers=headers
    )
    assert "successfully loaded 'first.v1'" in stack.log("triton")
    (study := tmp_path / "study.zip").write_bytes(zipped({f"{n}": s for n, s in enumerate(slices)}))
    segwright.Client(stack.url, stack.token).segment(study, model="first", out=tmp_path / "job")
    monkeypatch.setenv("SEGWRIGHT_HOME", str(stack.home))
    segwright.segment(study, model="first", out=tmp_path / "local")
    job, local = (voxels((tmp_path / n / "mask.nii.gz").read_bytes()) for n in ("job", "local"))
    assert np.array_equal(voxels(served.content), local)
    assert np.array_equal(job, local)
    assert dice(local > 0, phantom(99)[1].data > 0) > 0.3


def train(stack, name, budget):
    """Gives the search's route, and its final training."""
    body = SEARCH | {"name": name, "budget": budget, "search": False}
    id = stack.request("POST", "/v1/searches", json=body).json()["id"]
    return f"/v1/searches/{id}", Work(stack.home / "searches" / id / "trials" / "final")


@pytest.mark.slow
def test_a_cancelled_training_frees_its_worker_and_publishes_nothing(stack):
    route, final = train(stack, "unwanted", "10m")
    eventually(lambda: final.state == "running")
    assert stack.request("DELETE", route).json()["status"] == "cancelled"
    eventually(lambda: is_unlocked(final))
    assert final.state == "cancelled" and not list(stack.home.glob("models/unwanted*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sign"), [("early", "searches/*/*/final/trained.json"), ("late", "models/late.v1")]
)
def test_a_cancel_that_races_with_publishing_wins_wholly_or_not_at_all(stack, name, sign):
    route, final = train(stack, name, "5s")
    before = set(stack.home.glob(sign))
    trainers = stack.family("trainer") + stack.family("trainer-2")
    eventually(lambda: set(stack.home.glob(sign)) - before, pause_s=0.002)
    for process in trainers:
        process.suspend()
    stack.request("DELETE", route)
    for process in trainers:
        process.resume()
    eventually(
        lambda: is_unlocked(final) and stack.request("GET", route).json()["status"] != "running"
    )
    found = (
        stack.request("GET", route).json()["status"],
        stack.request("GET", f"/v1/models/{name}").ok,
    )
    assert found == (
        ("done", True) if list(stack.home.glob(f"models/{name}.*")) else ("cancelled", False)
    )


@pytest.mark.slow
def test_a_promotion_is_served_at_once_and_triton_drops_the_version_before(stack, tmp_path):
    def served():
        answer = stack.request("POST", "/v1/models/moving/segment", data=nifti_bytes())
        return answer.headers["Segwright-Model"], np.count_nonzero(voxels(answer.content))

    for threshold in (1, 0.1):
        publish_threshold_model(Workspace(stack.home), "moving", thresholds=[threshold])
    second = served()
    stack.request("POST", "/v1/models/moving/promote", json={"version": 1})
    first = served()
    assert (first[0], second[0]) == ("moving:1", "moving:2") and first[1] < second[1]
    eventually(lambda: "successfully unloaded 'moving.v2'" in stack.log("triton"), pause_s=0.5)
    assert "unloaded 'moving.v1'" not in stack.log("triton")
    assert stack.request("GET", "/readyz").json()["runs_on"] == {
        "segmenting": "CPU",
        "training": ["CPU", "CPU"],
    }

    (scan := tmp_path / "scan.nii.gz").write_bytes(nifti_bytes())
    client = segwright.Client(stack.url, stack.token)
    job = client.wait(client.submit(scan, "moving:2"))
    assert client.cancel(job["id"]) == job
    client.delete(job["id"])
    with pytest.raises(segwright.InputError, match="no such job"):
        client.job(job["id"])


@pytest.mark.slow
def test_a_backup_of_the_running_stack_is_served_by_another(stack, tmp_path):
    publish_threshold_model(Workspace(stack.home), "kept")
    jobs = [stack.request("POST", "/v1/models/kept/jobs", data=nifti_bytes()) for _ in range(3)]
    stack.run("workspace", "backup", tmp_path / "backup.tar")
    other = Stack(tmp_path)
    other.run("workspace", "restore", tmp_path / "backup.tar", service="setup")
    with other:
        other.up("redis", "triton", "jobs", "gateway")
        client = segwright.Client(other.url, stack.token)
        assert [client.wait(job.json()["id"])["status"] for job in jobs] == ["done"] * 3


@pytest.mark.slow
def test_redis_needs_its_password_and_no_secret_is_logged(stack):
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", stack.redis_port).ping()
    password = (stack.folder / "secrets" / "redis-password").read_text()
    said = "".join(map(stack.log, stack.processes)) + stack.run("doctor")
    assert password not in said
    assert stack.token not in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("service", "check", "status"),
    [("redis", "broker", 200), ("triton", "runtime", 503), ("jobs", "job_worker", 200)],
)
def test_readyz_tells_what_is_down_and_a_job_waits_for_it(stack, service, check, status):
    publish_threshold_model(Workspace(stack.home), check)
    stack.stop(service)
    eventually(lambda: stack.request("GET", "/readyz").status_code == 503)
    checks = stack.request("GET", "/readyz").json()["checks"]
    assert [name for name, ok in checks.items() if not ok] == [check]
    answer = stack.request("POST", f"/v1/models/{check}/segment", data=nifti_bytes())
    assert (answer.status_code, "Retry-After" in answer.headers) == (status, status == 503)
    job = stack.request("POST", f"/v1/models/{check}/jobs", data=nifti_bytes()).json()["id"]
    stack.up(service)
    assert segwright.Client(stack.url, stack.token).wait(job)["status"] == "done"
    assert stack.request("GET", "/readyz").ok


@pytest.mark.slow
def test_work_survives_a_kill_of_each_service(stack):
    figures = KillRun(stack, seed=0).run(kills=7)
    assert len(figures["kills"]) == 6
    assert figures["unprovoked_crashes"].keys() <= {"triton"}  # Its Python backend, when starved.
