"""Time by stage."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.threads = 1
        self.guard = threading.Lock()

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        share_s = (time.perf_counter() - started) / self.threads
        with self.guard:
            self.seconds[stage] = self.seconds.get(stage, 0) + share_s

    @contextmanager
    def shared_by(self, threads: int) -> Iterator[None]:
        """While threads work side by side, each counts for its share of the time."""
        self.threads = threads
        try:
            yield
        finally:
            self.threads = 1
