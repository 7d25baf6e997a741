"""Programs that some tests need, and ways to wait for them."""

import functools
import os
import shutil
import socket
import subprocess
import sys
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


def isolated(test):
    """Run the test again in a new network namespace, which has only a loopback."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        if os.environ.get("IN_OWN_NETWORK"):
            subprocess.run([program("ip"), "link", "set", "lo", "up"], check=True)
            return test(*arguments, **fixtures)
        program("ip")
        name = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
        unshare = [program("unshare"), "--net", *["--map-root-user"] * bool(os.getuid())]
        inner = subprocess.run(
            [*unshare, sys.executable, "-m", "pytest", "-q", "--disable-warnings", name],
            env=os.environ | {"IN_OWN_NETWORK": "1"},
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
        if "1 skipped" in inner.stdout:
            missing("a program is not installed")
        assert "1 passed" in inner.stdout, inner.stdout + inner.stderr
        return None

    return run


def command(*words, status=0):
    """Run `segwright`, which must end with this status and no traceback."""
    line = [sys.executable, "-m", "segwright", *map(str, words)]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done
