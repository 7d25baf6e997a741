"""Which processes make up `serve` and `worker`."""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import quote

from segwright.processes.health import log_faults
from segwright.processes.supervisor import Child, running, trainers
from segwright_gateway.tokens import TokenStore
from segwright_shared.errors import InputError
from segwright_shared.extras import can_train, require_trainer
from segwright_shared.logs import log_as_json
from segwright_shared.settings import Settings
from segwright_shared.workspace.paths import Workspace


@dataclass(frozen=True)
class RunningGateway:
    url: str
    token: str | None

    @property
    def link(self) -> str:
        """A browser never sends the fragment, so the token reaches no log."""
        return f"{self.url}/#token={quote(self.token or '', safe='')}"


@contextmanager
def serving(host: str, port: int) -> Iterator[RunningGateway]:
    """Run the gateway, and all that it needs if there is no broker.

    The socket is held here, so callers wait rather than fail while the gateway starts or restarts.
    """
    workspace = Workspace.from_settings()
    if workspace.pacs_settings.exists():
        from segwright_gateway import pacs

        pacs.check(workspace)
    token = TokenStore(workspace).first()
    with _listen(host, port) as listener:
        children = [Child(["gateway", str(listener.fileno())], descriptors=[listener.fileno()])]
        if not Settings().broker_url:
            children += [Child(["jobs"])]
            children += [Child(["searcher"]), *trainers("on-demand")] if can_train() else []
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(
            host, f"[{host}]" if ":" in host else host
        )
        with running(children):
            yield RunningGateway(f"http://{shown}:{listener.getsockname()[1]}", token)


def workers(queue: str | None) -> list[Child]:
    """The workers of one queue, or of all that this install can serve."""
    if queue == "training":
        require_trainer()
    jobs = [Child(["jobs"])] if queue != "training" else []
    return jobs + (trainers("own") if queue != "jobs" and can_train() else [])


def run_workers(children: list[Child]) -> None:
    """Run searchers or workers until a signal, and log whatever keeps them from their work."""
    workspace = Workspace.from_settings()
    log_as_json()
    threading.Thread(target=log_faults, args=[workspace], daemon=True).start()
    with running(children):
        wait_for_signal()


def wait_for_signal() -> None:
    log_as_json()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        while True:
            signal.pause()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
