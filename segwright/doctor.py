"""`segwright doctor`: what works on this machine, and what to fix."""

import subprocess
import sys
from functools import partial

import numpy as np

from segwright.processes.supervisor import gpus
from segwright_gateway import pacs
from segwright_gateway.health import Check, dependencies, run_checks
from segwright_inference.runtimes.loading import load_runner
from segwright_inference.runtimes.onnx_runtime import CUDA, onnx_session
from segwright_shared.errors import SegwrightError, UnavailableError
from segwright_shared.extras import can_train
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


def diagnose() -> list[Check]:
    workspace = Workspace.from_settings()
    models = ModelRegistry(workspace)
    checks = dependencies(workspace)
    checks |= {"training": _training, "gpu": partial(_gpu, models)}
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
    probe = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
    answer = subprocess.run(probe, capture_output=True, text=True)
    if answer.returncode:
        raise SegwrightError(f"torch does not import. Reinstall it. {answer.stderr[-200:]}")
    devices = int(answer.stdout)
    if gpus() and not devices:
        raise SegwrightError(
            "torch cannot use the GPU. Install a CUDA build that suits the driver."
        )
    return f"torch trains on {f'{devices} GPU(s)' if devices else 'the CPU'}."


def _gpu(models: ModelRegistry) -> str:
    if not gpus():
        return "None found. With an NVIDIA GPU, check that nvidia-smi runs."
    cards, _ = models.current_cards()
    if cards and not Settings().triton_url:
        session = onnx_session(models.get(cards[0].reference).onnx)
        if CUDA not in session.get_providers():
            raise SegwrightError(
                "ONNX Runtime cannot use the GPU. Uninstall onnxruntime, then install Segwright's "
                "[gpu] extra, with CUDA and cuDNN."
            )
    return f"{len(gpus())} found."


def _service(workspace: Workspace, name: str) -> str:
    hosts = [service.host for service in running_services(workspace) if service.role == name]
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
