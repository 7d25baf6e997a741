"""The room that is kept free, so that accepted work can still record how it ended."""

import errno
import shutil

from segwright_shared.workspace.paths import Workspace

RESERVE_BYTES = 16 * 2**20


def room_bytes(workspace: Workspace) -> int:
    """How much may still be received."""
    return shutil.disk_usage(workspace.root).free - RESERVE_BYTES


def check_fits(size_bytes: int, room: int) -> None:
    if size_bytes > room:
        raise OSError(errno.ENOSPC, "No room beside the reserve")
