"""Memory shared with Triton, which moves a tensor many times faster than gRPC does."""

import fcntl
import logging
import mmap
import os
import threading
import time
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np
from tritonclient.grpc import InferenceServerClient
from tritonclient.utils import InferenceServerException

from segwright_inference.runtimes.triton_models import ASK_TIMEOUT_S
from segwright_shared.workspace.locks import can_lock

SHARED = Path("/dev/shm")
PREFIX, OWNER = "segwright.", ".owner"
LEFTOVER_S = 60

log = logging.getLogger(__name__)


class Region:
    """Its file is unlinked once both sides have mapped it, so that a kill leaves no scan behind.

    A lock on an empty file says that its owner lives. Host names and process ids cannot: a new
    container has another name, and a restarted one the same ids.
    """

    def __init__(self, client: InferenceServerClient, size: int) -> None:
        self.size = size
        self.name = f"{PREFIX}{uuid.uuid4().hex}"
        owner = (SHARED / f"{self.name}{OWNER}").open("x")
        weakref.finalize(self, _release, client, self.name, owner)
        fcntl.flock(owner, fcntl.LOCK_EX)
        descriptor = os.open(SHARED / self.name, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        try:
            os.posix_fallocate(descriptor, 0, size)  # Else a small /dev/shm ends in SIGBUS.
            self.memory = mmap.mmap(descriptor, size)
            client.register_system_shared_memory(
                self.name, f"/{self.name}", size, client_timeout=ASK_TIMEOUT_S
            )
        finally:
            os.close(descriptor)
            (SHARED / self.name).unlink()

    def array(self, shape: Sequence[int], offset: int) -> np.ndarray:
        return np.ndarray(shape, np.float32, self.memory, offset)


class Regions:
    """One region for each request under way. They are reused: fresh pages cost more than a copy."""

    def __init__(self, client: InferenceServerClient) -> None:
        self.client = client
        self.free: list[Region] = []
        self.guard = threading.Lock()
        self.works = SHARED.is_dir()

    @contextmanager
    def borrow(self, size: int) -> Iterator[Region | None]:
        """None where memory cannot be shared. After an error, the region is not used again."""
        with self.guard:
            region = self.free.pop() if self.free else None
        if region is None or region.size < size:
            region = self._new(size)
        yield region
        if region:
            self.free.append(region)

    def _new(self, size: int) -> Region | None:
        if not self.works:
            return None
        try:
            release_orphans(self.client)
            return Region(self.client, 1 << (size - 1).bit_length())
        except OSError:  # No room for this one.
            return None
        except InferenceServerException as error:  # On another machine, or with sharing off.
            log.info("Tensors go by gRPC; Triton takes no shared memory: %s", error.message())
            self.works = False
            return None


def release_orphans(client: InferenceServerClient) -> None:
    """Triton would keep the regions of killed processes for ever, each with part of a scan."""
    regions = client.get_system_shared_memory_status(client_timeout=ASK_TIMEOUT_S).regions
    with suppress(OSError):
        if orphans := [name for name in regions if name.startswith(PREFIX) and _is_orphan(name)]:
            Region(client, 1)  # It raises unless Triton's /dev/shm is ours, with the owners' locks.
            for name in orphans:
                _unregister(client, name)
                (SHARED / f"{name}{OWNER}").unlink(missing_ok=True)
        for path in SHARED.glob(f"{PREFIX}*{OWNER}"):
            if time.time() - path.stat().st_mtime > LEFTOVER_S and _is_orphan(path.stem):
                path.unlink()


def _is_orphan(name: str) -> bool:
    try:
        with (SHARED / f"{name}{OWNER}").open() as owner:
            return can_lock(owner, fcntl.LOCK_SH)
    except OSError as error:  # One that may not be read is another user's.
        return isinstance(error, FileNotFoundError)


def _release(client: InferenceServerClient, name: str, owner: IO[str]) -> None:
    _unregister(client, name)
    Path(owner.name).unlink(missing_ok=True)
    owner.close()


def _unregister(client: InferenceServerClient, name: str) -> None:
    with suppress(InferenceServerException, ValueError):  # Triton is gone, or the channel closed.
        client.unregister_system_shared_memory(name, client_timeout=ASK_TIMEOUT_S)
