"""Whether the things that the gateway depends on work. `/readyz` and `doctor` both ask."""

import os
import shutil
from collections.abc import Callable, Mapping
from functools import partial

from segwright_gateway.http.uploads import RESERVE_BYTES
from segwright_inference.runtimes.loading import check_runtime
from segwright_shared.errors import SegwrightError, UnavailableError
from segwright_shared.queue.broker import JOBS, broker
from segwright_shared.records import FrozenRecord
from segwright_shared.settings import Settings
from segwright_shared.workspace.locks import is_held
from segwright_shared.workspace.paths import Workspace


class Check(FrozenRecord):
    """`message` says what was found, and what to fix if it is not `ok`."""

    name: str
    ok: bool
    message: str


def run_checks(checks: Mapping[str, Callable[[], str]]) -> list[Check]:
    results = []
    for name, check in checks.items():
        try:
            results.append(Check(name=name, ok=True, message=check()))
        except (SegwrightError, OSError) as error:
            results.append(Check(name=name, ok=False, message=str(error)))
    return results


def dependencies(workspace: Workspace) -> dict[str, Callable[[], str]]:
    return {
        "disk": partial(_disk, workspace),
        "broker": partial(_broker, workspace),
        "runtime": check_runtime,
    }


def readiness(workspace: Workspace) -> list[Check]:
    return run_checks(dependencies(workspace) | {"job_worker": partial(_job_worker, workspace)})


def _disk(workspace: Workspace) -> str:
    free = shutil.disk_usage(workspace.root).free
    if free <= RESERVE_BYTES:
        raise SegwrightError(f"The disk of {workspace.root} is full. Free some space.")
    if not os.access(workspace.root, os.W_OK):
        raise SegwrightError(f"{workspace.root} is read-only. Set SEGWRIGHT_HOME to another.")
    return f"{free / 2**30:.1f} GiB free in {workspace.root}."


def _broker(workspace: Workspace) -> str:
    try:
        broker(workspace).waiting(JOBS)
    except UnavailableError as error:
        raise UnavailableError(f"{error} Start it, or check SEGWRIGHT_BROKER_URL.") from None
    return "Redis answers." if Settings().broker_url else "Queues are kept in the workspace."


def _job_worker(workspace: Workspace) -> str:
    if not is_held(workspace, f"{JOBS}-worker"):
        raise UnavailableError("No job worker is running. Start `segwright worker --queue jobs`.")
    return "A job worker is running."
