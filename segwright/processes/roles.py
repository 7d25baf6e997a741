"""What each child process does: `python -m segwright.processes.roles ROLE [ARGUMENT]`."""

import importlib
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext

from segwright.processes.health import wait_for_workspace
from segwright_shared.logs import log_as_json
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import Workspace
from segwright_shared.workspace.services import registered

PRIVATE = 0o077  # For the roles that write patients' scans.


def trainer(workspace: Workspace, device: str, mode: str) -> None:
    """Run a trainer worker on a device, in one of three modes.

    `own` starts at once. `shared` waits until no other command's worker has the device.
    `on-demand` also waits for a first task, so that a gateway alone never loads torch.
    """
    from segwright_shared.queue.broker import TRAINING, broker

    if mode == "shared":  # Its parent is drawing a progress bar.
        logging.getLogger().setLevel(logging.WARNING)
    while mode == "on-demand" and not broker(workspace).waiting(TRAINING):
        time.sleep(0.5)
    with nullcontext() if mode == "own" else lock(workspace, f"device-{device}"):
        from segwright_trainer.training.device import torch_device

        run_worker(workspace, TRAINING, "segwright_trainer.tasks", torch_device().kind)


def gateway(workspace: Workspace, listener: str) -> None:
    from segwright_gateway.server import Server

    os.umask(PRIVATE)
    with registered(workspace, "gateway"):
        Server(workspace, int(listener)).run()


def jobs(workspace: Workspace) -> None:
    os.umask(PRIVATE)
    run_worker(workspace, "jobs", "segwright_gateway.jobs.tasks")


def searcher(workspace: Workspace) -> None:
    from segwright_searcher.service import run

    with registered(workspace, "searcher"):
        run(workspace)


def run_worker(workspace: Workspace, queue: str, tasks: str, device: str = "") -> None:
    """The solo pool runs tasks in this process: datasets stay loaded, and CUDA is never forked."""
    from celery.signals import setup_logging

    from segwright_shared.queue.broker import broker
    from segwright_shared.queue.work import process_unfit

    importlib.import_module(tasks)
    setup_logging.connect(lambda **_: None, weak=False)  # Celery then leaves our logging alone.
    app = broker(workspace).app
    app.set_current()
    worker = app.WorkController(
        pool_cls="solo",
        concurrency=1,
        queues=[queue],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    _die_after(process_unfit.wait)
    wait_for_workspace(workspace)
    with registered(workspace, f"{queue}-worker", device):
        worker.start()


def _die_after(wait: Callable[[], object]) -> None:
    """When `wait` returns, end this process and any that it started."""

    def watch() -> None:
        wait()
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


ROLES: dict[str, Callable[..., None]] = {
    "gateway": gateway,
    "jobs": jobs,
    "searcher": searcher,
    "trainer": trainer,
}

if __name__ == "__main__":
    _die_after(lambda: os.read(0, 1))  # The parent holds the other end.
    log_as_json()
    ROLES[sys.argv[1]](Workspace.from_settings(), *sys.argv[2:])
