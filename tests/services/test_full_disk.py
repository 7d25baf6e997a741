"""A disk that really is full: a small tmpfs, in a mount namespace of the test's own."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from pydicom.uid import MRImageStorage
from pynetdicom import AE

from segwright_gateway.app import create_app
from segwright_gateway.disk import RESERVE_BYTES
from segwright_gateway.jobs.store import JobStore
from segwright_gateway.jobs.tasks import segment
from segwright_gateway.pacs.dispatch import dispatch_quiet_studies
from segwright_gateway.pacs.service import Connection
from segwright_gateway.pacs.settings import PacsSettings
from segwright_gateway.tokens import TokenStore
from segwright_shared.errors import UnavailableError, is_disk_full
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace
from tests.support import dicom
from tests.support.http import nifti_bytes
from tests.support.models import publish_threshold_model
from tests.support.programs import ROOT, free_port, missing, program

PAGE = 4096


def test_a_full_disk_is_reported_and_leaves_nothing_half_written(workspace):
    mount = 'mount -t tmpfs -o size=48m tmpfs "$SEGWRIGHT_HOME" && exec "$@"'
    inside = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*inside, "true"], capture_output=True).returncode:
        missing("this user may not mount a tmpfs")
    itself = [sys.executable, "-m", "tests.services.test_full_disk"]
    subprocess.run([*inside, *itself], cwd=ROOT, check=True)


def leave_free(workspace, size):
    with (workspace.root / "ballast").open("wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(workspace.root).free - size)


def scenario(workspace):
    publish_threshold_model(workspace)
    client = create_app(workspace).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {TokenStore(workspace).first()}"
    scan = nifti_bytes(size=128)
    job = client.post("/v1/models/bright/jobs?format=probabilities", data=scan).headers["Location"]

    for pages in range(3):
        leave_free(workspace, pages * PAGE)
        with pytest.raises(OSError, check=is_disk_full):
            publish_threshold_model(workspace)
        assert [path.name for path in workspace.models.glob("*bright*")] == ["bright.v1"]
    leave_free(workspace, 0)
    for route in ("segment", "jobs"):
        answer = client.post(f"/v1/models/bright/{route}", data=scan)
        assert (answer.status_code, "disk is full" in answer.json["message"]) == (507, True)
    assert client.post("/v1/models/bright/promote", json={"version": 1}).status_code == 507
    assert not client.get("/readyz").json["checks"]["disk"]
    with suppress(OSError):
        segment.run(job.removeprefix("/v1/"))
    assert client.get(job).json["status"] == "queued"

    leave_free(workspace, 12 * PAGE)
    while not client.get(job).json["finished"]:
        segment.run(job.removeprefix("/v1/"))
    assert "disk is full" in client.get(job).json["error"]
    assert not list(workspace.root.rglob(".*"))

    (workspace.root / "ballast").unlink()
    client.post(f"{job}/retry")
    segment.run(job.removeprefix("/v1/"))
    assert client.get(job).json["status"] == "done"
    assert ModelRegistry(workspace).current("bright") == 1


def pacs_scenario(workspace):
    """The bundled model is not installed yet, and there is no room for it."""
    port, images = free_port(), dicom.series(dicom.voxels(256, 256, 8))
    listener = {"port": port, "callers": [{"ae_title": "MR1", "host": "127.0.0.1"}]}
    Connection(workspace).listen(settings := PacsSettings(quiet_s=1e-6, listener=listener))
    entity = AE("MR1")
    entity.add_requested_context(MRImageStorage)
    association = entity.associate("127.0.0.1", port, ae_title="SEGWRIGHT")

    leave_free(workspace, RESERVE_BYTES + 2**19)
    assert [association.send_c_store(image).Status for image in images] == [0] * 3 + [0xA700] * 5
    assert shutil.disk_usage(workspace.root).free >= RESERVE_BYTES
    leave_free(workspace, 2 * PAGE)
    with pytest.raises(UnavailableError, match="full"):
        ModelRegistry(workspace).get("cardiac")
    dispatch_quiet_studies(workspace, settings)
    assert not JobStore(workspace).all()

    (workspace.root / "ballast").unlink()
    assert {association.send_c_store(image).Status for image in images[3:]} == {0}
    association.release()
    dispatch_quiet_studies(workspace, settings)
    (job,) = JobStore(workspace).all()
    assert (job.status, job.model) == ("queued", "cardiac:1")
    JobStore(workspace).delete(job.id)


if __name__ == "__main__":
    pacs_scenario(Workspace.from_settings())
    scenario(Workspace.from_settings())
