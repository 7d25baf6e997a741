"""`segwright serve` as users run it, with no broker."""

import io
import json
import os
import re
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
from playwright.sync_api import sync_playwright

import segwright
from segwright.demo.phantoms import phantom, write_phantoms
from segwright_shared.io.nifti import write_nifti
from segwright_shared.workspace.paths import Workspace
from tests.support.damage import damage_run
from tests.support.dicom import zipped
from tests.support.http import TOKEN, dicom_slices, nifti_bytes, serve, voxels
from tests.support.models import publish_threshold_model
from tests.support.overload import overload_run
from tests.support.programs import eventually, program


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = Workspace(tmp_path_factory.mktemp("home"))
    publish_threshold_model(home)
    publish_threshold_model(home, "two", channels=("FLAIR", "T1"))
    return home


@pytest.fixture(scope="module")
def gateway(home):
    with serve(home, max_upload_mb=20) as gateway:
        yield gateway


def command(*words):
    words = [sys.executable, "-m", "segwright", *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True)


def test_the_link_signs_in(gateway):
    assert f"{gateway.url}/#token={TOKEN}" in gateway.log.read_text()


def test_the_client_sends_files_channels_and_folders(gateway, tmp_path):
    (folder := tmp_path / 'a "study"').mkdir()
    (flair := folder / "flair.nii.gz").write_bytes(nifti_bytes(0))
    (t1 := folder / "t1.nii.gz").write_bytes(nifti_bytes(1))
    expected = gateway.request("POST", "/v1/models/bright/segment", data=flair.read_bytes())
    client = segwright.Client(gateway.url, TOKEN)
    for number, inputs in enumerate([folder, [t1, flair], [f"T1={t1}", f"FLAIR={flair}"]]):
        out = tmp_path / str(number)
        result = client.segment(inputs, model="two", out=out)
        assert json.loads((out / "result.json").read_text()) == result
        assert np.array_equal(voxels((out / "mask.nii.gz").read_bytes()), voxels(expected.content))


def test_the_command_refuses_through_a_server_as_it_does_alone(gateway, tmp_path, monkeypatch):
    (text := tmp_path / "notes.txt").write_text("hello")
    for token, said in [(TOKEN, "notes.txt is not NIfTI"), ("wrong", "valid token")]:
        monkeypatch.setenv("SEGWRIGHT_TOKEN", token)
        options = ["--model", "bright", "--out", tmp_path / "out", "--server", gateway.url]
        answer = command("segment", text, *options)
        assert (answer.returncode, said in answer.stderr) == (2, True), answer.stderr
    assert not (tmp_path / "out").exists()


def test_the_client_sends_a_folder_whole_or_not_at_all(gateway, tmp_path):
    (study := tmp_path / "study").mkdir()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    first, second, *rest = dicom_slices()
    (elsewhere / os.fsdecode(b"caf\xe9")).write_bytes(first)
    (study / "linked").symlink_to(elsewhere)
    (study / "outer.zip").write_bytes(zipped({"inner.zip": zipped({"2": second})}))
    (study / "rest.zip").write_bytes(zipped({f"{n}": each for n, each in enumerate(rest)}))
    os.mkfifo(study / "pipe")
    client = segwright.Client(gateway.url, TOKEN)
    client.segment(study, model="bright", out=tmp_path / "out")
    assert voxels((tmp_path / "out/mask.nii.gz").read_bytes()).shape[2] == 4
    elsewhere.rename(tmp_path / "gone")
    with pytest.raises(segwright.InputError, match="linked is a broken link"):
        client.segment(study, model="bright")


def test_the_docs_page_draws_without_another_host(gateway):
    options = ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=options)
        page, requested, errors = browser.new_page(), [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{gateway.url}/docs")
        page.get_by_text("Segment a study").click()
        page.get_by_text("Series numbers or UIDs").wait_for()
    assert errors == []
    assert all(url.startswith(gateway.url) for url in requested)


def test_a_port_in_use_is_refused(gateway):
    answer = command("serve", "--port", gateway.port)
    assert (answer.returncode, "--port" in answer.stderr) == (2, True)


def test_too_large_an_upload_is_refused_from_its_header(gateway):
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.sendall(
            f"POST /v1/models/bright/segment HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}"
            f"\r\nContent-Length: {2**40}\r\n\r\n".encode()
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("body", [bytes(21 * 2**20), [bytes(2**20)] * 21], ids=["whole", "chunked"])
def test_a_client_that_sends_too_much_can_read_its_refusal(gateway, body):
    body = iter(body) if isinstance(body, list) else body
    answer = gateway.request("POST", "/v1/models/bright/jobs", data=body)
    assert (answer.status_code, "20 MiB" in answer.json()["message"]) == (413, True)


def test_nothing_of_a_patient_is_logged_or_left_readable(gateway, home):
    texts = []
    first, second, _, fourth = dicom_slices()
    for body in (
        nifti_bytes(),
        nifti_bytes()[:400],
        zipped({"Doe/Jane.nii.gz": nifti_bytes()[:400]}),
        zipped({"Doe/Jane.nii.gz": nifti_bytes()}),
        zipped({"Doe_1": first, "Doe_2": second, "Doe_4": fourth}),
        zipped({"Doe_1": first, "Doe_2": second[:-100]}),
        zipped({"Doe_1": first, "Doe_2": second, "Doe_3": fourth[:300]}),
    ):
        files = {"Doe": ("Doe_Jane_19700101.nii.gz", io.BytesIO(body))}
        answer = gateway.request("POST", "/v1/models/bright/jobs", files=files)
        job = answer.headers["Location"]
        eventually(lambda job=job: gateway.request("GET", job).json()["finished"])
        shown = gateway.request("GET", job).json()
        assert shown.pop("label") == "Doe_Jane_19700101.nii.gz"  # This caller may see the scan.
        texts.append(str(shown))
    gateway.request("POST", "/v1/Doe?Jane")
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.sendall(b"GET /Doe Jane HTTP/1.1\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 400"
    texts += [gateway.log.read_text(), gateway.request("GET", "/metrics").text]
    texts += [path.read_text() for path in home.root.glob("audit/*")]
    texts += [str(path.relative_to(home.root)) for path in home.root.rglob("*")]
    assert not re.search("Doe|Jane|19700101", "".join(texts))
    assert {stat.S_IMODE(p.stat().st_mode) for p in home.jobs.glob("*/input/*")} == {0o600}
    lines = [json.loads(line) for line in gateway.log.read_text().splitlines()[2:]]
    assert {answer.headers["X-Request-Id"], answer.json()["id"]} <= {line["id"] for line in lines}


def test_damaged_bodies_get_the_right_mask_or_a_refusal(gateway):
    statuses = damage_run(gateway, count=200, seed=0)
    assert statuses[200] and statuses[400]


def test_overload_is_refused_and_rollbacks_drop_no_request(gateway, home):
    figures = overload_run(gateway, home, clients=32, seconds=4)
    assert figures["statuses"].keys() == {200, 429}
    assert figures["versions"] > 1


def test_children_are_restarted_and_die_with_serve_and_its_jobs_resume(workspace, tmp_path):
    publish_threshold_model(workspace)
    (scan := tmp_path / "scan.nii.gz").write_bytes(nifti_bytes())
    with serve(workspace) as first:
        orphan = first.role("gateway")
        orphan.parent().kill()
        first.role("jobs").kill()
        eventually(lambda: not is_alive(orphan))  # Until then it answers, and may drop a request.
        client = segwright.Client(first.url, TOKEN)
        eventually(first.is_ready)
        expected = client.segment(scan, model="bright")
        first.role("jobs").suspend()
        job = client.submit(scan, model="bright")
        family = first.process.children(recursive=True)
        first.process.kill()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.resume()
        eventually(lambda: not any(map(is_alive, family)))
    with serve(workspace) as second:
        resumed = segwright.Client(second.url, TOKEN).wait(job)
    assert resumed["result"]["volumes_ml"] == expected["volumes_ml"]


@pytest.mark.slow
def test_serve_resumes_a_search_and_shares_its_worker_with_two_commands(workspace, tmp_path):
    segwright.add_dataset("phantoms", write_phantoms(tmp_path / "phantoms", 6))
    with serve(workspace) as first:
        client = segwright.Client(first.url, TOKEN)
        client.search("phantoms", "posted", budget="20s")
        eventually(lambda: client.searches()[0]["trials_done"], pause_s=0.3)
        first.process.kill()
    with serve(workspace) as second, ThreadPoolExecutor() as pool:
        words = ["train", "phantoms", "--budget", "8s", "--name"]
        for answer in pool.map(lambda name: command(*words, name), ["one", "two"]):
            assert answer.returncode == 0, answer.stderr
        client = segwright.Client(second.url, TOKEN)
        eventually(lambda: client.searches()[-1]["status"] in ("done", "failed"), pause_s=0.3)
        assert {search["model"] for search in client.searches()} == {"posted:1", "one:1", "two:1"}


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_cohort_goes_through_a_server_and_resumes(gateway, tmp_path, monkeypatch):
    monkeypatch.setenv("SEGWRIGHT_TOKEN", TOKEN)
    (scans := tmp_path / "scans").mkdir()
    write_nifti(phantom(0)[0], scans / "good.nii.gz")
    (scans / "bad.nii.gz").write_text("hello")
    for resumed in (0, 1):
        cohort = segwright.segment_each(scans, "bright", tmp_path / "out", server=gateway.url)
        assert [row["status"] for row in cohort.rows] == ["refused", "done"]
        assert cohort.resumed == resumed
