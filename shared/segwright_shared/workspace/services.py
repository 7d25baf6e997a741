"""Which services are running on a workspace, where, and of which release.

Each holds a lock on an empty file whose name says so, which works on a full disk too.
"""

import fcntl
import hashlib
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from segwright_shared.workspace.locks import can_lock, is_held, lock
from segwright_shared.workspace.paths import Workspace

PACKAGES = ("", "_gateway", "_inference", "_searcher", "_shared", "_trainer")


class Service(NamedTuple):
    role: str
    host: str
    pid: str
    release: str
    device: str = ""


@cache
def release() -> str:
    """The version, and a hash that tells apart two sources of the same version."""
    content = hashlib.sha256()
    for spec in (find_spec(f"segwright{suffix}") for suffix in PACKAGES):
        assert spec and spec.origin
        for module in sorted(Path(spec.origin).parent.rglob("*.py")):
            content.update(module.read_bytes())
    return f"{version('segwright')}+{content.hexdigest()[:8]}"


@contextmanager
def registered(workspace: Workspace, role: str, device: str = "") -> Iterator[None]:
    """List this process among the running services. A trainer says what `device` it works on."""
    name = ",".join(Service(role, socket.gethostname(), str(os.getpid()), release(), device))
    with ExitStack() as stack:
        with lock(workspace, "registering"):
            workspace.services.mkdir(exist_ok=True)
            for path in workspace.services.glob("*,*"):
                if not _is_running(path):
                    path.unlink(missing_ok=True)
            # Containers can share both a host name and a process id.
            path = workspace.services / f"{name},{os.urandom(4).hex()}"
            fcntl.flock(stack.enter_context(path.open("x")), fcntl.LOCK_EX)
        yield


def running_services(workspace: Workspace) -> list[Service]:
    paths = sorted(workspace.services.glob("*,*"))
    return [Service(*path.name.split(",")[:-1]) for path in paths if _is_running(path)]


@contextmanager
def leading(workspace: Workspace, role: str) -> Iterator[None]:
    """Wait to be the one searcher, or gateway, that does the work while the others stand by."""
    with lock(workspace, role), lock(workspace, f"{role}-registered"):
        yield


def unregistered_roles(workspace: Workspace) -> list[str]:
    """The roles that a release from before the register fills, known by the locks that it holds."""
    return [
        role
        for role in ("gateway", "searcher", "jobs-worker", "training-worker")
        if is_held(workspace, role) and not is_held(workspace, f"{role}-registered")
    ]


def _is_running(path: Path) -> bool:
    with suppress(FileNotFoundError), path.open() as file:
        return not can_lock(file, fcntl.LOCK_SH)
    return False
