"""The audit log: who asked for what, with which model version. One JSON object a line."""

import json
import logging
from datetime import UTC, datetime

from flask import g

from segwright_shared.errors import error_message
from segwright_shared.logs import current_id
from segwright_shared.workspace.paths import Workspace

log = logging.getLogger(__name__)


def note(**fields: object) -> None:
    """Put the current request in the audit log, with these fields."""
    g.setdefault("audit", {}).update(fields)


def record(workspace: Workspace, who: str | None, action: str, **fields: object) -> None:
    now = datetime.now(UTC)
    entry = {"time": now.isoformat(), "id": current_id.get(), "who": who, "action": action} | fields
    folder = workspace.audit
    try:
        folder.mkdir(exist_ok=True)
        with (folder / f"{now:%Y-%m}.jsonl").open("ab", buffering=0) as file:
            file.write(f"{json.dumps(entry)}\n".encode())
    except OSError as error:  # The request must still be answered: it may be the one to free space.
        log.error(
            "Not in the audit log. %s", error_message(error), extra={"fields": {"audit": entry}}
        )
