"""Whether a searcher or a worker can do its work. It logs why not; `segwright health` says too."""

import logging
import socket
import time
from typing import NoReturn

from segwright_shared.errors import SegwrightError, UnavailableError
from segwright_shared.queue.redis_server import WrongWorkspaceError, check_workspace
from segwright_shared.settings import Settings
from segwright_shared.workspace.paths import Workspace
from segwright_shared.workspace.services import running_services

CHECK_EVERY_S = 5.0
REPEAT_FAULT_S = 300.0

log = logging.getLogger(__name__)


def check_service(workspace: Workspace, role: str) -> None:
    """Raise unless this machine, or container, has a `role` that can take work."""
    check_connections(workspace)
    here = role, socket.gethostname()
    if not any((service.role, service.host) == here for service in running_services(workspace)):
        raise UnavailableError(f"No {role} is running here on {workspace.root}.")


def check_connections(workspace: Workspace) -> None:
    """Without a broker the queue is in the workspace, so there is nothing to be cut off from."""
    if not (url := Settings().broker_address):
        return
    try:
        check_workspace(workspace, url)
    except UnavailableError as error:
        raise UnavailableError(f"{error} Check the network, and SEGWRIGHT_BROKER_URL.") from None
    if workspace.is_empty():
        raise SegwrightError(
            f"The workspace {workspace.root} is empty. Mount the deployment's, and set "
            "SEGWRIGHT_HOME to it."
        )


def log_faults(workspace: Workspace) -> NoReturn:
    logged, logged_at = None, 0.0
    while True:
        try:
            check_connections(workspace)
        except (SegwrightError, OSError) as error:
            if str(error) != logged or time.monotonic() - logged_at > REPEAT_FAULT_S:
                logged, logged_at = str(error), time.monotonic()
                log.error("%s", error)
        else:
            if logged:
                log.warning("Redis and the workspace are in order again.")
            logged = None
        time.sleep(CHECK_EVERY_S)


def wait_for_workspace(workspace: Workspace) -> None:
    """A worker on another workspace would take tasks from the others, only to drop them."""
    while True:
        try:
            return check_connections(workspace)
        except WrongWorkspaceError:
            time.sleep(0.5)
        except SegwrightError:
            return None
