"""What this process knows of every job, so that ended jobs cost nothing to list or to watch.

Nothing is stored. A new job changes its parent folder's time, unfinished jobs are looked at every
time, and whoever retries or deletes a job marks that change.
"""

import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Literal, NamedTuple

from segwright_gateway.jobs.request import SegmentationRequest
from segwright_gateway.jobs.review import Hold
from segwright_shared.errors import SegwrightError
from segwright_shared.records import StoredRecord
from segwright_shared.workspace.changes import last_change
from segwright_shared.workspace.paths import JOB, OUTCOME, Workspace

CHANGES = "jobs"
COARSEST_TIME_S = 2.0  # Two changes this close together can leave a folder with one time.

Origin = Literal["http", "pacs"]


class JobRecord(StoredRecord):
    """`owner` is the name of the token, or of the DICOM caller, that sent it.

    `token` is the id of the one `segment` token that may see it. `study` is its inbox folder,
    and `send_to` and `hold` are those of the rule that it matched.
    """

    request: SegmentationRequest
    owner: str
    origin: Origin
    created: datetime
    token: str | None = None
    study: str | None = None
    send_to: tuple[str, ...] = ()
    hold: Hold = "none"


class Entry(NamedTuple):
    """Times are as `time.time()` counts. A missing or damaged record has no `created`."""

    written: float | None
    ended: float | None
    created: float = 0.0
    token: str | None = None


class JobIndex:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.root = workspace, str(workspace.jobs)
        self._guard = threading.Lock()
        self._entries: dict[str, Entry] = {}
        self._unfinished: set[str] = set()
        self._listed: float | None = None
        self._change = -1

    def entries(self, rescan: bool = False) -> Mapping[str, Entry]:
        """Every job by its id, newest first. With `rescan`, ended jobs are looked at again too."""
        with self._guard:
            change, known = last_change(self.workspace, CHANGES), self._entries
            rescan, modified = rescan or change != self._change, self._time_of()
            is_settled = time.time() - (modified or 0) > COARSEST_TIME_S
            came: set[str] = set()
            gone: set[str] = set()
            if rescan or modified != self._listed:
                names = os.listdir(self.root) if modified is not None else []  # noqa: PTH208
                ids = {name for name in names if name[0] != "."}
                came, gone = ids if rescan else ids - known.keys(), known.keys() - ids
            seen = {id: self._read(id) for id in (came | self._unfinished) - gone}
            if gone or not seen.items() <= known.items():
                kept = [item for item in (known | seen).items() if item[0] not in gone]
                self._entries = dict(sorted(kept, key=lambda item: -item[1].created))
                self._unfinished = {id for id, entry in kept if entry.ended is None}
            self._change, self._listed = change, modified if is_settled else -1
            return self._entries

    def _read(self, id: str) -> Entry:
        written, ended = self._time_of(id, JOB), self._time_of(id, OUTCOME)
        known = self._entries.get(id)
        if known and known.written == written and known.created:
            return known if known.ended == ended else known._replace(ended=ended)
        with suppress(SegwrightError, FileNotFoundError, NotADirectoryError):
            record = JobRecord.read(self.workspace.jobs / id / JOB)
            return Entry(written, ended, record.created.timestamp(), record.token)
        return Entry(written, ended)

    def _time_of(self, *names: str) -> float | None:
        try:  # A `Path` takes longer to build than the call does.
            return os.stat("/".join((self.root, *names))).st_mtime  # noqa: PTH116
        except FileNotFoundError, NotADirectoryError:
            return None


job_index = cache(JobIndex)
"""The one of a workspace, shared by the whole process."""
