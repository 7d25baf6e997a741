"""Locks on files in the workspace. The kernel releases them however their holder ends."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from segwright_shared.workspace.paths import Workspace


@contextmanager
def lock(workspace: Workspace, name: str, shared: bool = False) -> Iterator[None]:
    """Wait to be the only holder of `name`, among processes and threads, or one of its sharers."""
    with _open(workspace, name) as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def is_held(workspace: Workspace, name: str) -> bool:
    with _open(workspace, name) as file:
        return not can_lock(file, fcntl.LOCK_EX)


def can_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _open(workspace: Workspace, name: str) -> IO[str]:
    folder = workspace.locks
    folder.mkdir(exist_ok=True)
    return (folder / name).open("a+")
