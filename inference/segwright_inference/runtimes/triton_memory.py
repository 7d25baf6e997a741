"""Memory shared with Triton, which moves a tensor many times faster than gRPC does."""

import logging
import mmap
import os
import socket
import threading
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from tritonclient.grpc import InferenceServerClient
from tritonclient.utils import InferenceServerException

SHARED = Path("/dev/shm")
TIMEOUT_S = 3

log = logging.getLogger(__name__)


class Region:
    """Its file is unlinked once both sides have mapped it, so that a kill leaves no scan behind."""

    def __init__(self, client: InferenceServerClient, size: int) -> None:
        self.size = size
        self.name = f"{_prefix()}{os.getpid()}.{uuid.uuid4().hex}"
        descriptor = os.open(SHARED / self.name, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        try:
            os.posix_fallocate(descriptor, 0, size)  # Else a small /dev/shm ends in SIGBUS.
            self.memory = mmap.mmap(descriptor, size)
            client.register_system_shared_memory(
                self.name, f"/{self.name}", size, client_timeout=TIMEOUT_S
            )
        finally:
            os.close(descriptor)
            (SHARED / self.name).unlink()
        weakref.finalize(self, _unregister, client, self.name)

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
            self._release_orphans()
            return Region(self.client, 1 << (size - 1).bit_length())
        except OSError:  # No room for this one.
            return None
        except InferenceServerException as error:  # On another machine, or with sharing off.
            log.info("Tensors go by gRPC; Triton takes no shared memory: %s", error.message())
            self.works = False
            return None

    def _release_orphans(self) -> None:
        """Triton would keep the regions of killed processes for ever."""
        for name in self.client.get_system_shared_memory_status(client_timeout=TIMEOUT_S).regions:
            pid = name.removeprefix(_prefix()).partition(".")[0]
            if pid.isdecimal() and not psutil.pid_exists(int(pid)):
                _unregister(self.client, name)


def _prefix() -> str:
    return f"segwright.{socket.gethostname()}."


def _unregister(client: InferenceServerClient, name: str) -> None:
    with suppress(InferenceServerException, ValueError):  # Triton is gone, or the channel closed.
        client.unregister_system_shared_memory(name, client_timeout=TIMEOUT_S)
