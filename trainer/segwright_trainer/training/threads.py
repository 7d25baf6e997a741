"""As many training threads as a busy machine has cores to spare.

oneDNN's threads wait for each other by spinning. With one core for two of them, a 3D step takes
2.6 times as long as on one thread.
"""

import os
import time
from typing import NamedTuple

import psutil
import torch

INTERVAL_S = 4


class Clocks(NamedTuple):
    """`available_s` counts what this process has used, and what its cores have stood idle."""

    wall_s: float
    available_s: float


class ThreadCount:
    def __init__(self) -> None:
        self.most, self.since = torch.get_num_threads(), _clocks()

    def adapt(self) -> None:
        """To the cores that were available since the last time, if that was long enough ago."""
        if time.monotonic() - self.since.wall_s >= INTERVAL_S:
            before, self.since = self.since, (now := _clocks())
            cores = (now.available_s - before.available_s) / (now.wall_s - before.wall_s)
            torch.set_num_threads(min(max(round(cores), 1), self.most))

    def close(self) -> None:
        torch.set_num_threads(self.most)


def _clocks() -> Clocks:
    cores = psutil.cpu_times(percpu=True)
    if affinity := getattr(os, "sched_getaffinity", None):
        cores = [times for number, times in enumerate(cores) if number in affinity(0)] or cores
    idle_s = sum(times.idle + getattr(times, "iowait", 0) for times in cores)
    return Clocks(time.monotonic(), time.process_time() + idle_s)
