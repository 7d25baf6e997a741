"""The Celery queues. They only wake workers: the workspace says what is to be done.

A task's name is `QUEUE.something`, and its one argument is a folder in the workspace.
"""

import json
import logging
import socket
import threading
import time
from contextlib import suppress
from functools import cache

from celery import Celery
from kombu.exceptions import OperationalError

from segwright_shared.errors import UnavailableError
from segwright_shared.queue import folder_transport
from segwright_shared.queue.redis_server import CONNECT_TIMEOUT_S, announce_workspace, connected
from segwright_shared.settings import Settings
from segwright_shared.workspace.paths import Workspace

TRAINING, JOBS = "training", "jobs"
POLL_S = 0.05
LISTING_LIFE_S = 1.0
ANSWER_TIMEOUT_S = 5.0
# An idle worker only listens. Without probes it would wait for ever on a connection that is gone.
KEEPALIVE = {
    getattr(socket, option): value
    for option, value in {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}.items()
    if hasattr(socket, option)
}

log = logging.getLogger(__name__)


class Broker:
    """Redis at `url`, or without one a folder in the workspace."""

    def __init__(self, workspace: Workspace, url: str | None) -> None:
        self.workspace, self.url = workspace, url
        self.folder = workspace.queue
        self.app = self._celery()
        self._listings: dict[str, tuple[float, set[str] | None]] = {}
        self._guard = threading.Lock()

    def offer(self, task: str, path: str) -> None:
        """Send a task unless it is waiting already. While the broker is down, do nothing."""
        queue = task.partition(".")[0]
        with self._guard:
            waiting = self._recent_listing(queue)
            if waiting is None or path in waiting:
                return
            self.announce_workspace()
            try:
                self.app.send_task(task, [path], task_id=path, queue=queue, retry=False)
                waiting.add(path)
            except (OperationalError, OSError) as error:
                log.warning("The %s queue takes no task: %s", queue, error)
                self._listings[queue] = time.monotonic(), None

    def announce_workspace(self) -> None:
        """Tell the workers whose tasks these are, unless the broker is down or the disk is full."""
        if self.url:
            with suppress(UnavailableError, OSError):
                announce_workspace(self.workspace, self.url)

    def waiting(self, queue: str) -> set[str]:
        """The folders whose tasks no worker has taken."""
        if self.url is None:
            found = [message for _, message in folder_transport.messages(self.folder, queue)]
        else:
            with connected(self.url) as redis:
                found = [json.loads(message) for message in redis.lrange(queue, 0, -1)]
        return {message["headers"]["id"] for message in found}

    def _recent_listing(self, queue: str) -> set[str] | None:
        listed, waiting = self._listings.get(queue, (-LISTING_LIFE_S, set()))
        if time.monotonic() - listed >= LISTING_LIFE_S:
            try:
                waiting = self.waiting(queue)
            except UnavailableError as error:
                if waiting is not None:
                    log.warning("%s Work waits in the workspace until it is back.", error)
                waiting = None
            self._listings[queue] = time.monotonic(), waiting
        return waiting

    def _celery(self) -> Celery:
        app = Celery("segwright", set_as_current=False)
        app.conf.update(
            accept_content=["json"],
            task_ignore_result=True,
            # A busy worker must hold no second task: an idle one could be running it.
            task_acks_late=True,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_redirect_stdouts=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
        )
        # Unlike `broker_url`, these are not overridden by another project's CELERY_BROKER_URL.
        app.conf.broker_read_url = app.conf.broker_write_url = self.url or "localhost"
        if self.url:
            app.conf.broker_transport_options = {
                "socket_connect_timeout": CONNECT_TIMEOUT_S,
                "socket_timeout": ANSWER_TIMEOUT_S,
                "socket_keepalive": True,
                "socket_keepalive_options": KEEPALIVE,
                # Lost tasks are sent again from the workspace. A worker whose acknowledgement
                # found Redis down would count itself busy for ever.
                "ack_emulation": False,
            }
        else:
            self.folder.mkdir(exist_ok=True)
            app.conf.broker_transport = f"{folder_transport.__name__}:Transport"
            app.conf.broker_transport_options = {
                "data_folder_in": str(self.folder),
                "polling_interval": POLL_S,
            }
        return app


def broker(workspace: Workspace) -> Broker:
    """The one that the settings name, shared by the whole process."""
    return _broker(workspace, Settings().broker_address)


_broker = cache(Broker)
