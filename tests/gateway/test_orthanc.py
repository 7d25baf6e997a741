"""The real cine, from a real Orthanc to `segwright serve` and back."""

import pytest

from segwright_gateway.pacs.inbox import Inbox
from segwright_gateway.pacs.outbox import Outbox
from tests.support.http import TOKEN, serve
from tests.support.orthanc import (
    DICOM_PORT,
    PASSWORD,
    URL,
    configure,
    orthanc,
    results,
    upload_cine,
)
from tests.support.programs import eventually, isolated

pytestmark = pytest.mark.slow


@isolated
def test_by_c_store_with_a_kill_after_the_last_acknowledgement(workspace, data, tmp_path):
    archive = {"ae_title": "ORTHANC", "host": "127.0.0.1", "port": DICOM_PORT}
    listener = {"callers": [{"ae_title": "ORTHANC", "host": "127.0.0.1"}]}
    configure(workspace, archive, listener=listener, quiet_s=600)
    with orthanc(tmp_path) as ask:
        study = upload_cine(ask, data)
        with serve(workspace) as gateway:
            address = {"AET": "SEGWRIGHT", "Host": "127.0.0.1", "Port": 11112}
            ask("PUT", "/modalities/segwright", json=address)
            eventually(lambda: ask("POST", "/modalities/segwright/echo", json={}, must=False).ok)
            ask("POST", "/modalities/segwright/store", json=[study])
            for process in [gateway.process, *gateway.process.children(recursive=True)]:
                process.kill()
            gateway.process.wait()
        configure(workspace, archive, listener=listener)
        with serve(workspace) as gateway:
            assert eventually(lambda: results(ask, study), pause_s=0.5) == ["SEG", "SEG", "SR"]
            (job,) = gateway.request("GET", "/v1/jobs").json()
        assert job["result"]["series"][0]["images"] == 200
        assert ask("GET", "/studies").json() == [study]


@isolated
def test_by_dicomweb_twice_and_then_fetched(workspace, data, tmp_path):
    configure(workspace, {"url": f"{URL}/dicom-web", "user": "segwright", "password": PASSWORD})
    with orthanc(tmp_path) as ask, serve(workspace) as gateway:
        study = upload_cine(ask, data)
        server = {"Url": f"{gateway.url}/dicom-web/", "Username": "orthanc", "Password": TOKEN}
        ask("PUT", "/dicom-web/servers/segwright", json=server)
        for _ in range(2):  # The second time, the study holds our results too.
            ask("POST", "/dicom-web/servers/segwright/stow", json={"Resources": [study]})
            eventually(lambda: not Inbox(workspace).quiet(0), pause_s=0.5)
            eventually(lambda: not Outbox(workspace).waiting(), pause_s=0.5)
            assert results(ask, study) == ["SEG", "SEG", "SR"]
        (job,) = gateway.request("GET", "/v1/jobs").json()

        uid = ask("GET", f"/studies/{study}").json()["MainDicomTags"]["StudyInstanceUID"]
        route = "/v1/models/cardiac/segment?format=json&study="
        fetched = gateway.request("POST", route + uid).json()
        assert fetched["volumes_ml"] == job["result"]["volumes_ml"]
        assert gateway.request("POST", route + "1.2.3").status_code == 404
        log = gateway.log.read_text()
    assert "SCD0000301" not in log and uid not in log
