"""Markers that tell other processes of a change, which saves them from searching for one."""

import os
import time
from contextlib import suppress

from segwright_shared.workspace.paths import Workspace

RESCAN_S = 300.0
"""A kill or a full disk can lose a marker, so its readers search anyway, this often."""


def mark_change(workspace: Workspace, name: str) -> None:
    with suppress(OSError):
        workspace.locks.mkdir(exist_ok=True)
        (marker := workspace.locks / f"{name}-changed").touch()
        os.utime(marker, ns=(time.time_ns(),) * 2)  # The kernel's own times are too coarse.


def last_change(workspace: Workspace, name: str) -> int:
    """A number that differs after each `mark_change`."""
    try:
        return (workspace.locks / f"{name}-changed").stat().st_mtime_ns
    except FileNotFoundError:
        return 0
