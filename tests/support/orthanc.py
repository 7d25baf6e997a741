"""A real Orthanc. It listens on every interface, so its tests get a network of their own."""

import functools
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import requests

from tests.support.programs import ROOT, eventually, program

URL, DICOM_PORT, PASSWORD = "http://127.0.0.1:8042", 4242, "orthanc-for-tests"
PLUGIN = "/usr/share/orthanc/plugins/libOrthancDicomWeb.so"


def isolated(test):
    """Run the test again in a new network namespace, which has only a loopback."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        if os.environ.get("IN_OWN_NETWORK"):
            subprocess.run([program("ip"), "link", "set", "lo", "up"], check=True)
            return test(*arguments, **fixtures)
        program("Orthanc"), program("ip")
        name = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
        unshare = [program("unshare"), "--net", *["--map-root-user"] * bool(os.getuid())]
        inner = subprocess.run(
            [*unshare, sys.executable, "-m", "pytest", "-q", "--disable-warnings", name],
            env=os.environ | {"IN_OWN_NETWORK": "1"},
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
        assert "1 passed" in inner.stdout, inner.stdout + inner.stderr
        return None

    return run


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
