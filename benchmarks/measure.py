"""Time and memory, measured the same way by every benchmark."""

import multiprocessing
import resource
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil


def seconds(run, repeats=5, warm_up=True):
    """The median wall time of `run()`."""
    if warm_up:
        run()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def by_stage(stages):
    """A result's `seconds`, as text."""
    return " ".join(f"{stage} {taken:.2f}" for stage, taken in stages.items() if taken >= 0.005)


def peak_mb():
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def peak_mb_of(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def watched(command, environment):
    """A command's wall time, and the sum of the peak MB of its process and all that it starts."""
    started, peaks = time.perf_counter(), {}
    process = psutil.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(OSError, IndexError, psutil.Error):  # One of them has just ended.
            family = [process, *process.children(recursive=True)]
            peaks |= {each.pid: peak_mb_of(each.pid) for each in family}
        time.sleep(0.2)
    assert process.returncode == 0, command
    return time.perf_counter() - started, sum(peaks.values())


def alone(function, *arguments):
    """Call a function in a new process, whose peak memory is its own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()
