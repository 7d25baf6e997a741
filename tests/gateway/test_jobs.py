import io
import os
import stat
import time
import zipfile

import numpy as np
import pytest

from segwright_gateway.jobs.monitor import LEFTOVER_LIFE_S, JobMonitor
from segwright_gateway.jobs.request import SegmentationRequest
from segwright_gateway.jobs.store import JobStore
from segwright_gateway.jobs.tasks import segment
from segwright_gateway.tokens import TokenStore
from segwright_shared.queue.broker import JOBS, TRAINING, broker
from tests.support import dicom
from tests.support.http import nifti_bytes, voxels
from tests.support.models import publish_threshold_model

SCAN = nifti_bytes()


@pytest.fixture
def post(client):
    def post(body=SCAN, query=""):
        answer = client.post(f"/v1/models/bright/jobs{query}", data=body)
        assert answer.status_code == 202
        assert answer.headers["Location"] == f"/v1/jobs/{answer.json['id']}"
        return answer.headers["Location"]

    return post


def run(job):
    segment.run(job.removeprefix("/v1/"))


def test_a_job_from_queued_to_deleted(client, post, workspace):
    job = post()
    assert client.get(job).json["status"] == "queued"
    assert client.get(f"{job}/files/mask.nii.gz").status_code == 404
    assert len(broker(workspace).waiting(JOBS)) == 1
    assert not broker(workspace).waiting(TRAINING)
    run(job)
    shown = client.get(job).json
    assert shown["status"] == "done"
    assert set(shown["files"]) == {"mask.nii.gz", "preview.png", "result.json"}
    assert client.get(f"{job}/files/result.json").json == shown["result"]
    mask = client.post("/v1/models/bright/segment", data=SCAN).data
    assert np.array_equal(voxels(client.get(f"{job}/files/mask.nii.gz").data), voxels(mask))
    assert np.array_equal(voxels(client.get(f"{job}/image").data), voxels(SCAN))
    for name in ("..%2Fjob.json", "..", "job.json"):
        assert client.get(f"{job}/files/{name}").status_code == 404
    assert client.delete(job).status_code == 204
    assert client.get(job).status_code == 404
    assert not list(workspace.jobs.iterdir())


def test_a_job_keeps_the_version_that_it_was_given(client, post, workspace):
    job = post(query="?format=nifti,probabilities")
    publish_threshold_model(workspace)
    run(job)
    result = client.get(job).json["result"]
    assert (result["model"], len(result["files"])) == ("bright:1", 2)


def test_bad_input_fails_with_its_reason_and_no_output(client, post, workspace):
    run(job := post(b"hello"))
    shown = client.get(job).json
    assert (shown["status"], shown["refused"], shown["files"]) == ("failed", True, [])
    assert "not NIfTI or DICOM" in shown["error"]
    assert not list(workspace.jobs.glob("*/*output"))


def test_a_cancelled_job_does_not_run_until_it_is_retried(client, post):
    job = post()
    assert client.delete(job).json["status"] == "cancelled"
    run(job)
    assert client.get(job).json["files"] == []
    assert client.post(f"{job}/retry").json["status"] == "queued"
    run(job)
    assert client.get(job).json["status"] == "done"
    assert client.post(f"{job}/retry").status_code == 400


def test_a_cancel_that_comes_too_late_deletes_nothing(client, post):
    run(ended := post())
    before = client.get(ended).json
    assert client.post(f"{ended}/cancel").json == client.get(ended).json == before
    assert client.get(f"{ended}/files/mask.nii.gz").status_code == 200
    waiting = post()
    assert [client.post(f"{waiting}/cancel").json["status"] for _ in "12"] == ["cancelled"] * 2
    assert client.get(f"{waiting}/image").status_code == 200


def test_a_full_queue_is_refused_with_a_time_to_come_back(client, post, monkeypatch):
    monkeypatch.setenv("SEGWRIGHT_MAX_QUEUED_JOBS", "1")
    job = post()
    answer = client.post("/v1/models/bright/jobs", data=SCAN)
    assert (answer.status_code, answer.headers["Retry-After"]) == (429, "2")
    run(job)
    post()


def test_the_same_id_makes_one_job(app, workspace):
    (files := workspace.root / "files").mkdir()
    (files / "scan").write_bytes(SCAN)
    jobs, order = JobStore(workspace), SegmentationRequest(model="bright")
    first, second = (jobs.create(files, order, owner, "study") for owner in "ab")
    assert first == second == jobs.all()[0]
    assert stat.S_IMODE(workspace.jobs.stat().st_mode) == 0o700


def test_a_page_holds_the_callers_newest_jobs_whoever_stored_them(sign_in, client, workspace):
    (files := workspace.root / "files").mkdir()
    ours, jobs = sign_in("ours", "segment"), JobStore(workspace)
    tokens = {token.name: token.id for token in TokenStore(workspace).all()}

    def create(id, owner):
        jobs.create(files, SegmentationRequest(model="bright"), owner, id, tokens.get(owner))
        jobs.cancel(id)

    def page(caller):
        return "".join(job["id"] for job in caller.get("/v1/jobs?limit=2").json)

    assert page(client) == ""
    for id, owner in zip("acbed", ["ours", "ours", "ours", "theirs", "theirs"], strict=True):
        create(id, owner)
    assert (page(client), page(ours)) == ("de", "bc")
    jobs.delete("a")
    create("a", "theirs")
    (workspace.jobs / "b" / "job.json").write_text("damaged")
    assert (page(client), page(ours)) == ("ad", "c")
    assert not jobs.unfinished()
    jobs.retry("c")
    assert [work.folder.name for work in jobs.unfinished()] == ["c"]


def test_a_job_expires_while_nothing_else_changes(app, client, post, workspace, monkeypatch):
    run(job := post())
    monitor = JobMonitor(workspace, app.extensions["metrics"])
    monitor.tick(), monitor.tick()
    assert client.get(job).status_code == 200
    monkeypatch.setattr("segwright_gateway.jobs.monitor.RESCAN_S", 100 * 3600)
    later = time.time() + 73 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    monitor.tick()
    assert client.get(job).status_code == 404


def test_ended_jobs_and_leftovers_are_deleted_in_time(app, client, post, workspace):
    old, recent, waiting = post(), post(), post()
    run(old), run(recent)
    (leftover := workspace.root / "uploads" / "killed").mkdir()
    os.utime(leftover, (time.time() - LEFTOVER_LIFE_S - 1,) * 2)
    (written_after_delete := workspace.jobs / "deleted" / "output").mkdir(parents=True)
    outcome = workspace.root / old.removeprefix("/v1/") / "outcome.json"
    os.utime(outcome, (time.time() - 73 * 3600,) * 2)
    JobMonitor(workspace, app.extensions["metrics"]).tick()
    assert [client.get(job).status_code for job in (old, recent, waiting)] == [404, 200, 200]
    assert not leftover.exists()
    assert not written_after_delete.exists()


def test_metrics_count_stages_queues_and_failures(app, client, post, workspace):
    keeper = JobMonitor(workspace, app.extensions["metrics"])
    run(post()), run(post(b"hello")), post()
    client.post("/v1/models/Doe/segment", data=SCAN)
    keeper.tick(), keeper.tick()
    text = client.get("/metrics").text
    for line in (
        'segwright_stage_seconds_count{stage="read"} 1.0',
        'segwright_failures_total{kind="job"} 1.0',
        'segwright_failures_total{kind="refused"} 1.0',
        'segwright_jobs{status="queued"} 1.0',
        'segwright_queue_depth{queue="training"} 0.0',
    ):
        assert line in text
    assert "Doe" not in text


@pytest.mark.parametrize(
    ("query", "second"),
    [("", {}), ("?series=9", {}), ("", {"PatientID": "2"}), ("", {"ImageType": ["LOCALIZER"]})],
)
def test_no_error_quotes_what_was_typed_at_the_scanner(client, post, workspace, query, second):
    typed = dict.fromkeys(("SeriesDescription", "ProtocolName", "StudyDescription"), "Doe Jane")
    images = dicom.series(dicom.voxels(), 1, **typed)[: 5 - bool(second)]
    images += dicom.series(dicom.voxels(seed=1), 2, **typed, **second)
    del images[1 : 1 + ("ImageType" in second)]
    body = dicom.zipped({f"Doe/{n}": dicom.encoded(image) for n, image in enumerate(images)})
    run(job := post(body, query))
    answer = client.post(f"/v1/models/bright/segment{query}", data=body)
    assert (answer.status_code, client.get(job).json["refused"]) == (400, True)
    stored = [path.read_text() for path in workspace.root.rglob("*.json*")]
    assert "eries 1" in answer.text and "Doe" not in "".join([answer.text, *stored])


def test_a_tilted_series_gets_its_seg_and_report_however_it_is_sent(client, post):
    images = dicom.series(dicom.voxels(16, 16, 6))
    for number, image in enumerate(images):
        image.ImagePositionPatient[1] += 3 * number
    body = dicom.zipped({str(n): dicom.encoded(image) for n, image in enumerate(images)})
    run(job := post(body))
    answer = client.post("/v1/models/bright/segment?format=zip", data=body)
    for files in (
        client.get(job).json["files"],
        zipfile.ZipFile(io.BytesIO(answer.data)).namelist(),
    ):
        assert {"seg.dcm", "sr.dcm"} <= set(files)
