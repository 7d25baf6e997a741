"""Results on their way to archives. Each is tried until it arrives, or its job expires."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from segwright_gateway import audit
from segwright_gateway.jobs.revisions import Revisions
from segwright_gateway.jobs.store import Job, JobStore
from segwright_gateway.pacs.archives import send
from segwright_gateway.pacs.settings import PacsSettings
from segwright_shared.errors import NotFoundError, UnavailableError, error_message
from segwright_shared.records import StoredRecord
from segwright_shared.workspace.paths import Workspace

LONGEST_PAUSE_S = 300

log = logging.getLogger(__name__)


class Delivery(StoredRecord):
    """`stored` names the job's files that the archive has already."""

    job: str
    archive: str
    tries: int = 0
    due: float = 0
    stored: tuple[str, ...] = ()


class Outbox:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.jobs = workspace, JobStore(workspace)
        self.root = workspace.pacs_outbox

    def expect(self, job: str, archives: Iterable[str]) -> None:
        for archive in archives:
            Delivery(job=job, archive=archive).write(self._path(job, archive))

    def waiting(self) -> list[Delivery]:
        deliveries = []
        for path in sorted(self.root.glob("[!.]*.json")):
            with suppress(FileNotFoundError):  # Delivered just now, by another process.
                deliveries.append(Delivery.read(path))
        return deliveries

    def deliver_due(self, settings: PacsSettings) -> None:
        """After an archive fails, its other deliveries wait, and so delay no other archive."""
        failing = set()
        for delivery in self.waiting():
            if delivery.due <= time.time() and delivery.archive not in failing:
                try:
                    self._deliver(delivery, settings)
                except Exception as error:
                    failing.add(delivery.archive)
                    self._postpone(delivery, error)

    def _deliver(self, delivery: Delivery, settings: PacsSettings) -> None:
        try:
            job = self.jobs.get(delivery.job)
        except NotFoundError:
            return self._close(delivery, "job deleted")
        if job.status != "done":  # One that failed may yet be retried.
            return None
        record = self.jobs.record(job.id)
        revisions = Revisions(self.workspace, job.id, record) if record.study else None
        if revisions:
            if not (equals := revisions.equals()):
                return self._close(delivery, "superseded")
            if any(delivery.archive in each.sent_to for each in equals):
                return self._close(delivery, "already sent")
            ahead = takewhile(lambda each: each.job != job.id, equals)
            if any(self._path(each.job, delivery.archive).exists() for each in ahead):
                return None
        self._send(delivery, job, settings)
        if revisions:
            revisions.note_sent(delivery.archive)
        return self._close(delivery, "sent")

    def _send(self, delivery: Delivery, job: Job, settings: PacsSettings) -> None:
        if delivery.archive not in settings.archives:
            raise UnavailableError("It is no longer in pacs.yaml.")
        names = [name for name in job.files if name.endswith(".dcm")]
        files = [self.jobs.file(job.id, name) for name in names if name not in delivery.stored]
        for file in send(files, settings.archives[delivery.archive], settings.ae_title):
            delivery = delivery.replace(stored=(*delivery.stored, file.name))
            delivery.write(self._path(job.id, delivery.archive))

    def _postpone(self, delivery: Delivery, error: Exception) -> None:
        tries = delivery.tries + 1
        pause_s = min(2 ** min(tries, 16), LONGEST_PAUSE_S)
        fields = {"job": delivery.job, "archive": delivery.archive, "tries": tries}
        log.warning(
            "Results were not delivered. %s", error_message(error), extra={"fields": fields}
        )
        path = self._path(delivery.job, delivery.archive)
        Delivery.read(path).replace(tries=tries, due=time.time() + pause_s).write(path)

    def _close(self, delivery: Delivery, outcome: str) -> None:
        fields = {"job": delivery.job, "archive": delivery.archive, "outcome": outcome}
        audit.record(self.workspace, None, "PACS delivery", **fields)
        self._path(delivery.job, delivery.archive).unlink()

    def _path(self, job: str, archive: str) -> Path:
        return self.root / f"{job}.{archive}.json"
