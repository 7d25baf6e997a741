"""Redis itself, and the workspace that its tasks belong to.

Whoever sends tasks stores their workspace's id in Redis, so a worker can tell if it has another.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from segwright_shared.atomic import staged
from segwright_shared.errors import SegwrightError, UnavailableError
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import Workspace

if TYPE_CHECKING:
    from redis import Redis

CONNECT_TIMEOUT_S = 2.0
KEY = "segwright:workspace"


class WrongWorkspaceError(SegwrightError):
    """The broker's tasks are for another workspace."""


@contextmanager
def connected(url: str) -> Iterator[Redis]:
    from redis import RedisError

    try:
        yield _client(url)
    except RedisError as error:
        raise UnavailableError(f"Redis does not answer: {error}") from None


def announce_workspace(workspace: Workspace, url: str) -> None:
    if not workspace.id_file.exists():
        with lock(workspace, "id"):
            if not workspace.id_file.exists():
                with staged(workspace.id_file) as draft:
                    draft.write_text(uuid.uuid4().hex)
    with connected(url) as redis:
        redis.set(KEY, workspace.id_file.read_bytes())


def check_workspace(workspace: Workspace, url: str) -> None:
    """Raise if Redis does not answer, or if its tasks come from another workspace."""
    with connected(url) as redis:
        announced = redis.get(KEY)
    own = workspace.id_file.read_bytes() if workspace.id_file.exists() else None
    if announced not in (None, own):
        raise WrongWorkspaceError(
            f"The workspace {workspace.root} is {'empty, and ' * workspace.is_empty()}not the one "
            "that sends tasks to this Redis. Mount that one, and set SEGWRIGHT_HOME to it."
        )


@cache
def _client(url: str) -> Redis:
    from redis import Redis

    return Redis.from_url(
        url, socket_connect_timeout=CONNECT_TIMEOUT_S, socket_timeout=CONNECT_TIMEOUT_S, retry=None
    )
