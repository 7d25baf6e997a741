"""Whether the things that the gateway depends on work. `/readyz` and `doctor` both ask."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from functools import cache, partial

from segwright_gateway.disk import RESERVE_BYTES
from segwright_inference.runtimes.loading import check_loads, check_runtime
from segwright_inference.runtimes.onnx_runtime import onnx_device
from segwright_shared.errors import SegwrightError, UnavailableError
from segwright_shared.gpus import Device
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.broker import JOBS, broker
from segwright_shared.records import FrozenRecord
from segwright_shared.settings import Settings
from segwright_shared.workspace.paths import Workspace
from segwright_shared.workspace.services import running_services

NO_MODEL_LOADS = "Triton answers, but can load no model. It must be able to read the models folder."
RETRY_LOADING_S = 5.0
# What anyone may be told. The checks' own messages name paths, hosts and models.
PUBLIC_CAUSES = {
    "disk": "The workspace is full or read-only.",
    "broker": "Redis does not answer.",
    "runtime": "The runtime, Triton or ONNX Runtime, does not answer.",
    "job_worker": "No job worker is running.",
}


class Check(FrozenRecord):
    """`message` says what was found, and what to fix if it is not `ok`."""

    name: str
    ok: bool
    message: str

    @property
    def public_cause(self) -> str:
        return NO_MODEL_LOADS if NO_MODEL_LOADS in self.message else PUBLIC_CAUSES[self.name]


class ModelProbe:
    """Asks Triton for one model. Anyone can call `/readyz`, so a failure is kept for a moment."""

    def __init__(self, workspace: Workspace) -> None:
        self.models = ModelRegistry(workspace)
        self.guard = threading.Lock()
        self.loaded_last = ""
        self.failure, self.failed_at = "", -RETRY_LOADING_S

    def check(self) -> None:
        with self.guard:
            if time.monotonic() - self.failed_at >= RETRY_LOADING_S:
                if not (faults := self._faults()):
                    return
                self.failure, self.failed_at = f"{NO_MODEL_LOADS} {faults[0]}", time.monotonic()
            raise SegwrightError(self.failure)

    def _faults(self) -> list[str]:
        faults = []
        for name in sorted(self.models.names(), key=lambda name: name != self.loaded_last):
            try:
                check_loads(self.models.get(name))
            except UnavailableError:
                raise
            except SegwrightError as error:
                faults.append(str(error))
            else:
                self.loaded_last = name
                return []
        return faults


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
        "runtime": partial(_runtime, workspace),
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


def _runtime(workspace: Workspace) -> str:
    runtime = check_runtime()
    if Settings().triton_url:
        _probe(workspace).check()
    return f"{runtime} Networks run on the {segmenting_device().kind}."


def segmenting_device() -> Device:
    """Once the runtime has been checked."""
    if url := Settings().triton_url:
        from segwright_inference.runtimes.triton import triton_device

        return triton_device(url)
    return onnx_device()


def training_devices(workspace: Workspace) -> list[str]:
    return [each.device for each in running_services(workspace) if each.device]


_probe = cache(ModelProbe)


def _job_worker(workspace: Workspace) -> str:
    if all(service.role != f"{JOBS}-worker" for service in running_services(workspace)):
        raise UnavailableError("No job worker is running. Start `segwright worker --queue jobs`.")
    return "A job worker is running."
