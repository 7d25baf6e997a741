"""Segmenting opens no connection, not even from a library's native code."""

import os
import subprocess
import sys

from tests.support.http import nifti_bytes
from tests.support.programs import program

TO_ITSELF = """
from socket import create_connection, create_server
create_connection((server := create_server(("127.0.0.1", 0))).getsockname())
"""
CALLS = "--trace=connect,sendto,sendmsg,sendmmsg"


def connections(folder, *arguments):
    """With a bare environment, since libraries keep quiet where they find `CI`."""
    trace, home = folder / "trace", folder / "user"
    home.mkdir(exist_ok=True)
    tracer = [program("strace"), "--follow-forks", "--seccomp-bpf", CALLS, "-o", trace]
    variables = {"HOME": str(home), "SEGWRIGHT_HOME": os.environ["SEGWRIGHT_HOME"]}
    subprocess.run([*tracer, sys.executable, *arguments], env=variables, check=True)
    return [line for line in trace.read_text().splitlines() if "AF_INET" in line]


def test_segmenting_opens_no_connection_and_leaves_no_report_to_send(tmp_path):
    assert connections(tmp_path, "-c", TO_ITSELF)
    (scan := tmp_path / "scan.nii.gz").write_bytes(nifti_bytes())
    segment = ["segment", scan, "--model", "cardiac", "--out", tmp_path / "out"]
    assert not connections(tmp_path, "-m", "segwright", *segment, "--format", "nifti,png")
    assert not list((tmp_path / "user").iterdir())
