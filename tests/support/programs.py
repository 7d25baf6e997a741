"""Programs that some tests need, and ways to wait for them."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def program(name):
    """Its path. Without it a test skips, but in CI it fails."""
    places = [str(ROOT / ".tools" / "bin"), os.environ["PATH"], "/usr/sbin"]
    if not (found := shutil.which(name, path=os.pathsep.join(places))):
        missing(f"{name} is not installed")
    return found


def missing(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, timeout_s=120, pause_s=0.05):
    """The first true value of `condition()`. The timeout is there to end a hang, not to time."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout_s} s"
        time.sleep(pause_s)
    return value
