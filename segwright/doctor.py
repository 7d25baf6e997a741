"""`segwright doctor`: what works on this machine, and what to fix."""

import json
import subprocess
import sys
from functools import partial

import numpy as np

from segwright_gateway import pacs
from segwright_gateway.health import Check, dependencies, run_checks, segmenting_device
from segwright_inference.runtimes.loading import load_runner
from segwright_shared.errors import SegwrightError, UnavailableError
from segwright_shared.extras import can_train
from segwright_shared.gpus import NEEDS, Device, gpus
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.redis_server import check_workspace
from segwright_shared.settings import Settings
from segwright_shared.workspace.paths import Workspace
from segwright_shared.workspace.services import release, running_services, unregistered_roles

SERVICES = {
    "searcher": "segwright searcher",
    "training-worker": "segwright worker --queue training",
    "jobs-worker": "segwright worker --queue jobs",
}
TORCH_PROBE = """
import json
from segwright_trainer.training.device import torch_device
print(json.dumps(torch_device()))
"""


def diagnose() -> list[Check]:
    workspace = Workspace.from_settings()
    models = ModelRegistry(workspace)
    checks = dependencies(workspace)
    checks |= {"training": _training, "gpu": _gpu}
    checks["pacs"] = partial(pacs.check, workspace)
    checks["release"] = partial(_release, workspace)
    if url := Settings().broker_address:
        checks["workspace"] = partial(_workspace, workspace, url)
        checks |= {name: partial(_service, workspace, name) for name in SERVICES}
    checks |= {f"model {name}": partial(_model, models, name) for name in models.names()}
    return run_checks(checks)


def _training() -> str:
    if not can_train():
        return "This install serves only. Its [train] extra adds training."
    answer = subprocess.run([sys.executable, "-c", TORCH_PROBE], capture_output=True, text=True)
    if answer.returncode:
        raise SegwrightError(f"torch does not start. {answer.stderr[-200:]}")
    device = Device(*json.loads(answer.stdout))
    if device.fault:
        raise SegwrightError(device.fault)
    return f"torch trains on the {device.kind}."


def _gpu() -> str:
    device = segmenting_device()
    if device.fault:
        raise SegwrightError(device.fault)
    if Settings().triton_url and not device.is_gpu:
        return f"Triton uses none. For one it needs {NEEDS}."
    if found := gpus():
        return f"{len(found)} found here."
    return "None found here. With an NVIDIA GPU, check that nvidia-smi runs."


def _service(workspace: Workspace, name: str) -> str:
    hosts = [
        f"{service.host} ({service.device})" if service.device else service.host
        for service in running_services(workspace)
        if service.role == name
    ]
    if not hosts:
        raise UnavailableError(f"None is running. Start `{SERVICES[name]}`.")
    return f"Running on {', '.join(hosts)}."


def _release(workspace: Workspace) -> str:
    others = [
        f"the {service.role} on {service.host} (process {service.pid}) is {service.release}"
        for service in running_services(workspace)
        if service.release != release()
    ]
    others += [f"a {role} is of the first release, 0.1.0" for role in unregistered_roles(workspace)]
    if others:
        raise SegwrightError(
            f"This is {release()}, but {'; '.join(others)}. Restart them all on one release: "
            "in compose, with `docker compose up -d --build`."
        )
    return f"{release()}, as is every running service."


def _workspace(workspace: Workspace, url: str) -> str:
    check_workspace(workspace, url)
    return "Redis holds no other workspace's tasks."


def _model(models: ModelRegistry, name: str) -> str:
    model = models.get(name)
    config = model.card.method
    shape = (config.preprocessing.network_channels, *config.architecture.multiple)
    load_runner(model)(np.zeros(shape, np.float32))
    return f"{model.card.reference} runs."
