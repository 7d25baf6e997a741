"""The gateway under gunicorn: one process, whose threads share the models and the limits."""

import logging
import os
import socket
import struct
import time
from contextlib import suppress
from functools import partial
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from gunicorn.workers.gthread import ThreadWorker

from segwright_shared.queue.work import process_unfit
from segwright_shared.settings import Settings
from segwright_shared.workspace.paths import Workspace
from segwright_shared.workspace.services import leading

SPARE_THREADS = 64
STALL_S = 30
LINGER_S = 5.0


class QuietLogger(Logger):
    """gunicorn's warnings in our format, without their arguments, which quote requests."""

    def setup(self, cfg: Any) -> None:
        self.loglevel = logging.WARNING
        self.error_log.setLevel(self.loglevel)
        self.error_log.propagate = True

    def warning(self, msg: str, *args: object, **kwargs: object) -> None:
        super().warning(msg.partition(":")[0].replace("%s", "..."))


class Worker(ThreadWorker):
    """Adds what a proxy in front would do about slow clients."""

    def handle(self, conn: Any) -> object:
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            conn.sock.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", STALL_S, 0))
        keep = super().handle(conn)
        if not keep:
            _linger(conn.sock)
        return keep


def _linger(connection: socket.socket) -> None:
    """Let a client that is still sending read its refusal, rather than meet a reset.

    gunicorn would wait for it in the main loop, and so keep every other client waiting too.
    """
    deadline = time.monotonic() + LINGER_S
    with suppress(OSError):
        connection.shutdown(socket.SHUT_WR)
        connection.settimeout(LINGER_S)
        while time.monotonic() < deadline and connection.recv(2**18):
            pass
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RD)


def _end_when_unfit() -> None:
    """gunicorn then starts another worker."""
    process_unfit.wait()
    os._exit(1)


class Server(BaseApplication):
    """Serves on `listener`, the descriptor of a socket that is already bound."""

    def __init__(self, workspace: Workspace, listener: int) -> None:
        self.workspace, self.listener = workspace, listener
        super().__init__()

    def load_config(self) -> None:
        settings = Settings()
        admitted = settings.max_running_requests + settings.max_waiting_requests
        options = {
            "bind": f"fd://{self.listener}",
            "worker_class": Worker,
            "threads": admitted + SPARE_THREADS,
            "timeout": 600,  # A native call can hold up the whole process for minutes.
            "keepalive": 5,
            "control_socket_disable": True,
            "logger_class": QuietLogger,
        }
        for name in options.keys() & self.cfg.settings.keys():
            self.cfg.set(name, options[name])

    def load(self) -> Flask:
        from segwright_gateway import pacs
        from segwright_gateway.app import create_app
        from segwright_gateway.background import keep_running
        from segwright_gateway.jobs.monitor import JobMonitor

        app = create_app(self.workspace)
        monitor = JobMonitor(self.workspace, app.extensions["metrics"])

        def keep() -> None:
            with leading(self.workspace, "gateway"):
                pacs.run(self.workspace)
                if url := Settings().triton_url:
                    from segwright_gateway import triton_upkeep

                    keep_running(partial(triton_upkeep.run, self.workspace, url))
                keep_running(monitor.run).join()

        keep_running(keep)
        keep_running(_end_when_unfit)
        return app
