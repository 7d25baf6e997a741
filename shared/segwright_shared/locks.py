"""Locks on files in the workspace. The kernel releases them however their holder ends."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from segwright_shared.workspace import Workspace


@contextmanager
def lock(workspace: Workspace, name: str) -> Iterator[None]:
    """Wait to be the only holder of `name`, among processes and threads."""
    path = _path(workspace, name)
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_held(workspace: Workspace, name: str) -> bool:
    return is_locked(_path(workspace, name))


def is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _path(workspace: Workspace, name: str) -> Path:
    return workspace.root / "locks" / name
