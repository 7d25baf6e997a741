"""Time and memory, measured the same way by every benchmark."""

import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor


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


def peak_mb():
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def alone(function, *arguments):
    """Call a function in a new process, whose peak memory is its own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()
