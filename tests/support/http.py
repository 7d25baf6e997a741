"""Bodies to send to a gateway, and a whole `segwright serve` to send them to."""

import gzip
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
import psutil
import requests

from segwright.demo.phantoms import phantom
from segwright_shared.workspace.paths import Workspace
from tests.support.dicom import encoded, series
from tests.support.models import publish_threshold_model
from tests.support.programs import eventually, free_port

TOKEN = "a-token-for-tests"
RELATED = 'multipart/related; type="application/dicom"; boundary=frontier'
FORM = "multipart/form-data; boundary=frontier"


def nifti_bytes(seed=0, size=32, slices=4):
    image, _ = phantom(seed, size, slices)
    return gzip.compress(nibabel.Nifti1Image(image.data, image.affine).to_bytes(), 1, mtime=0)


def dicom_slices(seed=0, size=32, slices=4):
    """The same phantom as an MR series, a file for each slice."""
    image, _ = phantom(seed, size, slices)
    identity = {"PatientName": "Doe^Jane", "PatientID": "Doe", "PatientBirthDate": "19700101"}
    images = series(image.data, spacing_mm=image.spacing_mm, origin=(0, 0, 0), **identity)
    for index, each in enumerate(images):
        each.StudyInstanceUID, each.SeriesInstanceUID = f"2.25.{seed}.1", f"2.25.{seed}.2"
        each.FrameOfReferenceUID, each.SOPInstanceUID = f"2.25.{seed}.3", f"2.25.{seed}.4.{index}"
    return list(map(encoded, images))


def related(files):
    return multipart((b"Content-Type: application/dicom", file) for file in files)


def voxels(body):
    return np.asarray(nibabel.Nifti1Image.from_bytes(gzip.decompress(body)).dataobj)


def multipart(parts, boundary=b"frontier"):
    """`parts` are pairs of a header line and a content."""
    pieces = (b"--%s\r\n%s\r\n\r\n%s\r\n" % (boundary, header, body) for header, body in parts)
    return b"".join(pieces) + b"--%s--\r\n" % boundary


@dataclass
class Gateway:
    port: int
    process: psutil.Popen
    log: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def request(self, method, route, **options):
        return requests.request(method, self.url + route, auth=("", TOKEN), timeout=300, **options)

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.request("GET", "/readyz").ok
        except requests.ConnectionError:
            return False

    def role(self, name):
        """The process that does a role's work: for the gateway, gunicorn's worker."""
        depths = {}
        for process in self.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if name in process.cmdline():
                    depths[process] = len(process.parents())
        return max(depths, key=depths.get)


@contextmanager
def fresh_workspace():
    """With a threshold model called `bright`."""
    with tempfile.TemporaryDirectory() as folder:
        publish_threshold_model(workspace := Workspace(Path(folder)))
        yield workspace


@contextmanager
def serve(workspace, **settings):
    environment = {name: value for name, value in os.environ.items() if "SEGWRIGHT" not in name}
    for name, value in {"home": workspace.root, "manage_token": TOKEN, **settings}.items():
        environment[f"SEGWRIGHT_{name.upper()}"] = str(value)
    port = free_port()
    command = [sys.executable, "-m", "segwright", "serve", "--port", str(port)]
    with tempfile.NamedTemporaryFile("a", suffix=".log") as log:
        process = psutil.Popen(command, env=environment, stdin=subprocess.DEVNULL, stderr=log)
        gateway = Gateway(port, process, Path(log.name))
        try:
            eventually(gateway.is_ready, pause_s=0.2)
            yield gateway
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait()
