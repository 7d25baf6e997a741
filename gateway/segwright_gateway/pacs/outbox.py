"""Results on their way to archives. Each is tried until it arrives, or its job expires."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from segwright_gateway import audit
from segwright_gateway.jobs.store import Job, JobStore
from segwright_gateway.pacs.archives import send
from segwright_gateway.pacs.inbox import digest
from segwright_gateway.pacs.settings import PacsSettings
from segwright_shared.errors import NotFoundError, UnavailableError, error_message
from segwright_shared.records import StoredRecord
from segwright_shared.workspace.paths import Workspace

LONGEST_PAUSE_S = 300

log = logging.getLogger(__name__)


class Delivery(StoredRecord):
    job: str
    archive: str
    tries: int = 0
    due: float = 0


class Receipt(StoredRecord):
    """Records for good which job sent an archive a model's results for a set of series."""

    job: str
    is_sent: bool = False


class Outbox:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.jobs = workspace, JobStore(workspace)
        self.root = workspace.pacs_outbox
        self.receipts = workspace.pacs_receipts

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
        path = self.receipts / f"{_fingerprint(job, delivery.archive)}.json"
        receipt = Receipt.read(path) if path.exists() else Receipt(job=job.id)
        is_anothers = receipt.job != job.id and self._path(receipt.job, delivery.archive).exists()
        if receipt.is_sent or is_anothers:
            return self._close(delivery, "already sent")
        if delivery.archive not in settings.archives:
            raise UnavailableError("It is no longer in pacs.yaml.")
        Receipt(job=job.id).write(path)
        # The report cites the SEGs, and its name sorts after theirs.
        files = [
            self.jobs.file(job.id, name) for name in sorted(job.files) if name.endswith(".dcm")
        ]
        send(files, settings.archives[delivery.archive], settings.ae_title)
        Receipt(job=job.id, is_sent=True).write(path)
        return self._close(delivery, "sent")

    def _postpone(self, delivery: Delivery, error: Exception) -> None:
        tries = delivery.tries + 1
        pause_s = min(2 ** min(tries, 16), LONGEST_PAUSE_S)
        fields = {"job": delivery.job, "archive": delivery.archive, "tries": tries}
        log.warning(
            "Results were not delivered. %s", error_message(error), extra={"fields": fields}
        )
        later = delivery.replace(tries=tries, due=time.time() + pause_s)
        later.write(self._path(delivery.job, delivery.archive))

    def _close(self, delivery: Delivery, outcome: str) -> None:
        fields = {"job": delivery.job, "archive": delivery.archive, "outcome": outcome}
        audit.record(self.workspace, None, "PACS delivery", **fields)
        self._path(delivery.job, delivery.archive).unlink()

    def _path(self, job: str, archive: str) -> Path:
        return self.root / f"{job}.{archive}.json"


def _fingerprint(job: Job, archive: str) -> str:
    assert job.result is not None
    used = sorted((use.uid, use.images) for use in job.result.series if use.channel)
    return digest(archive, job.model.partition(":")[0], used)
