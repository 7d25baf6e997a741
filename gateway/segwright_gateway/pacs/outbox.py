"""Results on their way to archives. Each is tried until it arrives, or its job is gone."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Literal

from segwright_gateway import audit
from segwright_gateway.jobs.review import LOCK
from segwright_gateway.jobs.revisions import Revisions
from segwright_gateway.jobs.store import Job, JobStore
from segwright_gateway.pacs.archives import send
from segwright_gateway.pacs.settings import PacsSettings
from segwright_shared.errors import NotFoundError, UnavailableError, error_message
from segwright_shared.records import FrozenRecord, StoredRecord
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import Workspace

LONGEST_PAUSE_S = 300

log = logging.getLogger(__name__)


class Delivery(StoredRecord):
    """`stored` names the job's files that the archive has already."""

    job: str
    archive: str
    correction: int = 0
    tries: int = 0
    due: float = 0
    stored: tuple[str, ...] = ()


class DeliveryStatus(FrozenRecord):
    """Results are `superseded` when a later job of the study has replaced them."""

    archive: str
    status: Literal["held", "waiting", "retrying", "sent", "superseded"]


class Outbox:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.jobs = workspace, JobStore(workspace)
        self.root = workspace.pacs_outbox

    def expect(self, job: str, archives: Iterable[str], correction: int = 0) -> None:
        for archive in archives:
            self._write(Delivery(job=job, archive=archive, correction=correction))

    def statuses(self, job: Job) -> list[DeliveryStatus]:
        record, correction = self.jobs.record(job.id), job.review.correction
        if not (record.study and job.result):
            return []
        due = {name: self._read(job.id, name, correction) for name in record.send_to}
        equals = Revisions(self.workspace, job.id, record, correction).equals()

        def status(archive: str, delivery: Delivery | None) -> str:
            if any(archive in each.sent_to for each in equals):
                return "sent"
            if not equals:
                return "superseded"
            return "held" if job.held else "retrying" if delivery and delivery.tries else "waiting"

        return [
            DeliveryStatus.model_validate({"archive": name, "status": status(name, delivery)})
            for name, delivery in due.items()
        ]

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
            with lock(self.workspace, LOCK):  # Approving a held result expects it again.
                if (job := self.jobs.get(delivery.job)).held:
                    return self._close(delivery, "held")
        except NotFoundError:
            return self._close(delivery, "job deleted")
        if job.status != "done":  # One that failed may yet be retried.
            return None
        if delivery.correction != job.review.correction:
            return self._close(delivery, "superseded")
        record = self.jobs.record(job.id)
        revisions = (
            Revisions(self.workspace, job.id, record, delivery.correction) if record.study else None
        )
        if revisions:
            if not (equals := revisions.equals()):
                return self._close(delivery, "superseded")
            if any(delivery.archive in each.sent_to for each in equals):
                return self._close(delivery, "already sent")
            ahead = takewhile(lambda each: each.job != job.id, equals)
            if any(self._path(x.job, delivery.archive, x.correction).exists() for x in ahead):
                return None
        self._send(delivery, job, settings)
        if revisions:
            revisions.note_sent(delivery.archive)
        return self._close(delivery, "sent")

    def _send(self, delivery: Delivery, job: Job, settings: PacsSettings) -> None:
        if delivery.archive not in settings.archives:
            raise UnavailableError("It is no longer in pacs.yaml.")
        objects = (path for path in self.jobs.paths(job).values() if path.suffix == ".dcm")
        files = [path for path in objects if path.name not in delivery.stored]
        for file in send(files, settings.archives[delivery.archive], settings.ae_title):
            delivery = delivery.replace(stored=(*delivery.stored, file.name))
            self._write(delivery)

    def _postpone(self, delivery: Delivery, error: Exception) -> None:
        tries = delivery.tries + 1
        pause_s = min(2 ** min(tries, 16), LONGEST_PAUSE_S)
        fields = {"job": delivery.job, "archive": delivery.archive, "tries": tries}
        log.warning(
            "Results were not delivered. %s", error_message(error), extra={"fields": fields}
        )
        path = self._path(delivery.job, delivery.archive, delivery.correction)
        Delivery.read(path).replace(tries=tries, due=time.time() + pause_s).write(path)

    def _close(self, delivery: Delivery, outcome: str) -> None:
        fields = {"job": delivery.job, "archive": delivery.archive, "outcome": outcome}
        audit.record(self.workspace, None, "PACS delivery", **fields)
        self._path(delivery.job, delivery.archive, delivery.correction).unlink()

    def _read(self, job: str, archive: str, correction: int) -> Delivery | None:
        with suppress(FileNotFoundError):
            return Delivery.read(self._path(job, archive, correction))
        return None

    def _write(self, delivery: Delivery) -> None:
        delivery.write(self._path(delivery.job, delivery.archive, delivery.correction))

    def _path(self, job: str, archive: str, correction: int) -> Path:
        return self.root / f"{job}.{archive}{f'.{correction}' if correction else ''}.json"
