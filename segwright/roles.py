"""What each child process does: `python -m segwright.roles ROLE [ARGUMENT]`."""

import importlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext

from segwright_shared.locks import lock
from segwright_shared.logs import log_as_json
from segwright_shared.workspace import Workspace


def trainer(workspace: Workspace, turn: str | None = None) -> None:
    if turn:  # Its parent is drawing a progress bar.
        logging.getLogger().setLevel(logging.WARNING)
    with lock(workspace, turn) if turn else nullcontext():
        _work(workspace, "training", "segwright_trainer.tasks")


def jobs(workspace: Workspace) -> None:
    _work(workspace, "jobs", "segwright_gateway.tasks")


def searcher(workspace: Workspace) -> None:
    from segwright_searcher.service import run

    run(workspace)


def _work(workspace: Workspace, queue: str, tasks: str) -> None:
    """The solo pool runs tasks in this process: datasets stay loaded, and CUDA is never forked."""
    from celery.signals import setup_logging

    from segwright_shared.queue import broker

    importlib.import_module(tasks)
    setup_logging.connect(lambda **_: None, weak=False)  # Celery then leaves our logging alone.
    app = broker(workspace).app
    app.set_current()
    app.WorkController(
        pool_cls="solo",
        concurrency=1,
        queues=[queue],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def _die_with_parent() -> None:
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


ROLES: dict[str, Callable[..., None]] = {role.__name__: role for role in (trainer, jobs, searcher)}

if __name__ == "__main__":
    threading.Thread(target=_die_with_parent, daemon=True).start()
    log_as_json()
    ROLES[sys.argv[1]](Workspace.from_settings(), *sys.argv[2:])
