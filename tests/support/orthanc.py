"""A real Orthanc. It listens on every interface, so its tests get a network of their own."""

import io
import json
import subprocess
from contextlib import contextmanager

import pydicom
import requests
import yaml

from tests.support.programs import eventually, program

URL, DICOM_PORT, PASSWORD = "http://127.0.0.1:8042", 4242, "orthanc-for-tests"
PLUGIN = "/usr/share/orthanc/plugins/libOrthancDicomWeb.so"


@contextmanager
def orthanc(folder):
    """Yields a function that makes a request of it, and gives the answer."""
    settings = {
        "StorageDirectory": str(folder / "orthanc"),
        "SyncStorageArea": False,
        "DicomAet": "ORTHANC",
        "DicomPort": DICOM_PORT,
        "AuthenticationEnabled": True,
        "RegisteredUsers": {"segwright": PASSWORD},
        "Plugins": [PLUGIN],
        "DicomWeb": {"Enable": True},
    }
    (folder / "orthanc.json").write_text(json.dumps(settings))

    def ask(method, route, must=True, **options):
        answer = requests.request(method, URL + route, auth=("segwright", PASSWORD), **options)
        assert answer.ok or not must, answer.text
        return answer

    def is_up():
        try:
            return ask("GET", "/system")
        except requests.ConnectionError:
            return False

    with subprocess.Popen([program("Orthanc"), folder / "orthanc.json"]) as process:
        try:
            eventually(is_up, pause_s=0.2)
            yield ask
        finally:
            process.kill()


def configure(workspace, archive, hold="none", **more):
    """The real cine goes to the bundled model, and its results to Orthanc."""
    workspace.root.mkdir(exist_ok=True)
    rules = [{"model": "cardiac", "modality": "MR", "send_to": "orthanc", "hold": hold}]
    settings = {"quiet_s": 3, "archives": {"orthanc": archive}, "rules": rules} | more
    (workspace.root / "pacs.yaml").write_text(yaml.dump(settings))


def upload_cine(ask, data):
    ask("POST", "/instances", data=(data / "dicom/cine/dicom.zip").read_bytes())
    (study,) = ask("GET", "/studies").json()
    return study


def results(ask, study):
    """What the study holds beside its images, once the report, which comes last, is there."""
    series = ask("GET", f"/studies/{study}/series").json()
    instances = [
        i for s in series if s["MainDicomTags"]["Modality"] != "MR" for i in s["Instances"]
    ]
    files = [io.BytesIO(ask("GET", f"/instances/{i}/file").content) for i in instances]
    modalities = sorted(pydicom.dcmread(file).Modality for file in files)
    return modalities if "SR" in modalities else None
