"""Child processes that are started again when they die, and that die with their parent."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

from segwright_shared.extras import require_trainer
from segwright_shared.gpus import gpus
from segwright_shared.settings import Settings

MAX_RESTART_PAUSE_S = 10.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Child:
    """A role of `segwright.processes.roles`, with its arguments."""

    arguments: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    descriptors: Sequence[int] = ()


@contextmanager
def local_workers() -> Iterator[None]:
    """Run the trainer workers that a search needs, unless a broker has its own."""
    if Settings().broker_url:
        yield
        return
    require_trainer()
    with running(trainers("shared")):
        yield


def trainers(mode: Literal["own", "shared", "on-demand"]) -> list[Child]:
    """One worker for each GPU, or one on the CPU. `roles.trainer` explains the modes."""
    # OpenMP's threads spin long for each other, which makes training thrice as slow on a busy CPU.
    on_cpu = {"GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "1000")}
    return [
        Child(["trainer", gpu or "cpu", mode], {"CUDA_VISIBLE_DEVICES": gpu} if gpu else on_cpu)
        for gpu in gpus() or [""]
    ]


@contextmanager
def running(children: Sequence[Child]) -> Iterator[None]:
    with ExitStack() as stack:
        for child in children:
            stack.callback(Supervisor(child).stop)
        yield


class Supervisor:
    def __init__(self, child: Child) -> None:
        self.child = child
        self.stopping = threading.Event()
        self.guard = threading.Lock()
        self.process = self._start()
        self.thread = threading.Thread(target=self._restart_when_dead, daemon=True)
        self.thread.start()

    def stop(self) -> None:
        """Kill the child. All work survives that, so there is no graceful shutdown."""
        with self.guard:
            self.stopping.set()
            self._kill()
        self.thread.join()

    def _start(self) -> subprocess.Popen[bytes]:
        # The child ends when its stdin closes, which the kernel does however this process ends.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "segwright.processes.roles", *self.child.arguments],
            stdin=subprocess.PIPE,
            stdout=2,
            env={**os.environ, **self.child.environment},
            pass_fds=self.child.descriptors,
            start_new_session=True,
        )

    def _kill(self) -> None:
        assert self.process.stdin
        if not self.process.stdin.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.stdin.close()

    def _restart_when_dead(self) -> None:
        pause_s = 0.0
        while True:
            started = time.monotonic()
            status = self.process.wait()
            with self.guard:
                self._kill()
            died_young = time.monotonic() - started < MAX_RESTART_PAUSE_S
            pause_s = min(2 * pause_s + 0.2, MAX_RESTART_PAUSE_S) if died_young else 0.0
            self.stopping.wait(pause_s)
            with self.guard:
                if self.stopping.is_set():
                    return
                log.warning("The %s ended with %d; restarting.", self.child.arguments[0], status)
                self.process = self._start()
