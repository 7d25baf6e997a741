"""The PACS connection's loops. Each reads pacs.yaml afresh, so an edit needs no restart."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from segwright_gateway.background import keep_running
from segwright_gateway.pacs.dispatch import dispatch_quiet_studies
from segwright_gateway.pacs.inbox import CHANGES, Inbox
from segwright_gateway.pacs.outbox import Outbox
from segwright_gateway.pacs.settings import Listener, PacsSettings
from segwright_shared.settings import Settings
from segwright_shared.workspace.changes import RESCAN_S, last_change
from segwright_shared.workspace.paths import Workspace

if TYPE_CHECKING:
    from pynetdicom import AE

TICK_S = 0.5


class Connection:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.started = time.monotonic()
        self.keep_s = Settings().keep_jobs_hours * 3600
        self.expired = -math.inf
        self.settled_change: int | None = None
        self.listener: Listener | None = None
        self.entity: AE | None = None

    def listen(self, settings: PacsSettings) -> None:
        if settings.listener == self.listener:
            return
        from segwright_gateway.pacs.listener import listen

        if self.entity:
            self.entity.shutdown()
        self.entity = self.listener = None
        if settings.listener:
            self.entity, self.listener = (
                listen(self.workspace, settings.listener),
                settings.listener,
            )

    def dispatch(self, settings: PacsSettings) -> None:
        """The inbox is searched only while it has new images: it keeps every recent study."""
        inbox, now = Inbox(self.workspace), time.monotonic()
        if now - self.expired > min(RESCAN_S, self.keep_s):
            self.expired, self.settled_change = now, None
            inbox.expire(self.keep_s)
        change = last_change(self.workspace, CHANGES)
        # A study is not quiet just because we were down: its sender gets time to carry on.
        if change != self.settled_change and now - self.started >= settings.quiet_s:
            dispatch_quiet_studies(self.workspace, settings)
            self.settled_change = None if inbox.quiet(-math.inf) else change

    def repeat(self, step: Callable[[PacsSettings], None]) -> None:
        while True:
            step(PacsSettings.of(self.workspace))
            time.sleep(TICK_S)


def run(workspace: Workspace) -> None:
    """Start a thread for each step, so that a slow archive holds up nothing else."""
    connection = Connection(workspace)
    for step in (connection.listen, connection.dispatch, Outbox(workspace).deliver_due):
        keep_running(partial(connection.repeat, step))


def check(workspace: Workspace) -> str:
    """The connection in one line; raises `InputError` for a faulty pacs.yaml."""
    settings = PacsSettings.of(workspace)
    at = settings.listener
    late = sum(delivery.tries > 0 for delivery in Outbox(workspace).waiting())
    return "; ".join(
        (
            f"C-STORE to {at.ae_title} at {at.host}:{at.port}" if at else "C-STORE is off",
            f"models: {', '.join(dict.fromkeys(rule.model for rule in settings.rules)) or 'none'}",
            f"archives: {', '.join(settings.archives) or 'none'}",
            f"deliveries being retried: {late}",
        )
    )
