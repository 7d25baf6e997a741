"""A real Orthanc. It listens on every interface, so its tests get a network of their own."""

import json
import subprocess
from contextlib import contextmanager

import requests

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
