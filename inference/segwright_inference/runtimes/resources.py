"""The cores and the memory that this process may use, in a container too.

These are limits, not what happens to be free, so a plan made from them is the same on a busy day.
"""

import math
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cpu_threads() -> int:
    """The cores that this process may run on, within its CPU quota and `OMP_NUM_THREADS`."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    quotas = _limits("cpu", "cpu.max") + _limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    cores = min([cores, *(math.ceil(quota / period) for quota, period in quotas)])
    return min(cores, int(asked) or cores) if asked.isdecimal() else cores


def memory_bytes() -> int:
    """The machine's memory, or the least of the container's limit and `ulimit`'s."""
    limits = _limits("memory", "memory.max") + _limits("memory", "memory.limit_in_bytes")
    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    sizes = (psutil.virtual_memory().total, *(size for (size,) in limits), *ulimits)
    return min(size for size in sizes if size > 0)


@cache
def _limits(controller: str, *names: str) -> list[list[int]]:
    """The numbers in these files, for each control group in which they set a limit."""
    limits = []
    for group in _groups(controller):
        with suppress(OSError):
            words = [word for name in names for word in (group / name).read_text().split()]
            if words and all(map(str.isdecimal, words)):  # No limit reads "max", or -1.
                limits.append(list(map(int, words)))
    return limits


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in cgroups version 1 or 2."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / group for group in (own, *own.parents))
