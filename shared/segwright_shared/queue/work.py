"""How trials, trainings and jobs are run exactly once.

A worker claims an attempt, sends a heartbeat while it runs, and stores the outcome.

In the work's folder, `attempts/N` is the Nth try and `outcome.json` is how the work ended.
Both appear by a hard link, so exactly one writer wins each.
"""

import fcntl
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from segwright_shared.atomic import sync
from segwright_shared.errors import (
    CancelledError,
    InputError,
    SegwrightError,
    UnavailableError,
    error_message,
)
from segwright_shared.gpus import is_cuda_failure
from segwright_shared.logs import current_id
from segwright_shared.records import StoredRecord
from segwright_shared.workspace.locks import can_lock, lock
from segwright_shared.workspace.paths import ATTEMPTS, OUTCOME, Workspace

MAX_ATTEMPTS = 5
HEARTBEAT_S = 1.0
HEARTBEAT_TIMEOUT_S = 20.0
# A native call can stall the heartbeat's thread, but the attempt's lock stays held.
LOCKED_HEARTBEAT_TIMEOUT_S = 300.0
CANCEL_POLL_S = 0.25
CANCEL_GRACE_S = 3.0
COMMITS = "commits"

State = Literal["queued", "running", "done", "failed", "cancelled"]

log = logging.getLogger(__name__)

process_unfit = threading.Event()
"""Set when CUDA has failed, or cancelled work runs on without polling. A service then ends itself,
and is started again."""


def breaks_process(error: BaseException) -> bool:
    """A failure of CUDA in Triton, which is `UnavailableError`, is another process's."""
    return is_cuda_failure(error) and not isinstance(error, UnavailableError)


class Attempt(StoredRecord):
    host: str
    pid: int


class Outcome(StoredRecord):
    """`refused` says that the failure lay in the input."""

    state: Literal["done", "failed", "cancelled"]
    finished: datetime = Field(default_factory=lambda: datetime.now(UTC))
    error: str | None = None
    refused: bool = False
    result: dict[str, Any] | None = None


class Work:
    """A folder in the workspace that holds a request, which some worker is to run once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._attempts = folder / ATTEMPTS
        self._outcome = folder / OUTCOME
        self._own_attempt = 0
        self._next_poll = 0.0

    @classmethod
    def at(cls, path: str) -> Self:
        """The work that a task's argument names."""
        if Path(path).is_absolute() or ".." in Path(path).parts:
            raise SegwrightError("A task named a folder outside the workspace.")
        return cls(Workspace.from_settings().root / path)

    @property
    def has_ended(self) -> bool:
        return self._outcome.exists()

    @property
    def ended_at(self) -> float | None:
        """As `time.time()` counts, without reading the outcome."""
        return self._outcome.stat().st_mtime if self.has_ended else None

    @property
    def outcome(self) -> Outcome | None:
        try:
            return Outcome.read(self._outcome)
        except FileNotFoundError:
            return None

    @property
    def state(self) -> State:
        running = self._is_live(self.attempts)  # Read first: an attempt ends after its outcome.
        if outcome := self.outcome:
            return outcome.state
        return "running" if running else "queued"

    @property
    def has_worker(self) -> bool:
        """Cancelled work has one until that notices."""
        return self._is_live(self.attempts)

    @property
    def error(self) -> str | None:
        return outcome.error if (outcome := self.outcome) else None

    @property
    def attempts(self) -> int:
        return self._highest("")

    @property
    def is_committed(self) -> bool:
        """Whether a cancel would come too late to stop what the work does."""
        return self.state in ("running", "done") and self._highest(".committed") == self.attempts

    def result[R: StoredRecord](self, kind: type[R]) -> R:
        """What the function returned, once the state is `done`."""
        return kind.model_validate(Outcome.read(self._outcome).result)

    def cancel(self) -> None:
        """End the work, unless it has ended."""
        self._finish(Outcome(state="cancelled"))

    def fail(self, reason: str, refused: bool = False) -> None:
        self._finish(Outcome(state="failed", error=reason, refused=refused))

    def reopen(self) -> None:
        """Queue work that failed or was cancelled, and count its tries from zero again."""
        self._attempts.mkdir(exist_ok=True)
        (self._attempts / f"{self.attempts}.progressed").touch()
        self._outcome.unlink(missing_ok=True)
        sync(self.folder)

    def ensure_queued(self, task: str) -> None:
        """Queue the work, unless it is queued, running or ended. It is safe to call repeatedly."""
        from segwright_shared.queue.broker import broker

        if self.state == "queued":
            workspace = Workspace.from_settings()
            broker(workspace).offer(task, workspace.relative(self.folder))

    def perform(self, function: Callable[[], StoredRecord]) -> None:
        """On a worker: run `function` and store its result, unless another worker has the work."""
        number = self.attempts + 1
        if self._is_live(number - 1) or self.has_ended or not self.folder.exists():
            return
        tries = number - self._highest(".progressed")
        if tries > MAX_ATTEMPTS:
            self.fail(f"Its worker died {MAX_ATTEMPTS} times. It may need more memory.")
            return
        with ExitStack() as stack:
            try:
                stack.enter_context(self._attempt(number))
            except FileExistsError:
                return
            stack.callback(current_id.reset, current_id.set(self.folder.name))
            self._run(function, last_try=tries == MAX_ATTEMPTS)

    def check_cancelled(self) -> None:
        """Inside `perform`: raise if the work has ended, or has passed to another attempt."""
        if (now := time.monotonic()) < self._next_poll:
            return
        if self._is_cancelled():
            raise CancelledError("The work was cancelled.")
        self._next_poll = now + CANCEL_POLL_S

    def commit(self) -> None:
        """Inside `perform`, before a step that cannot be undone: raise if the work has ended.

        Otherwise it `is_committed`. Whoever holds the lock `COMMITS` sees one or the other.
        """
        with lock(Workspace.from_settings(), COMMITS):
            if self._is_cancelled():
                raise CancelledError("The work was cancelled.")
            (self._attempts / f"{self._own_attempt}.committed").touch()

    def note_progress(self) -> None:
        """Inside `perform`, after a checkpoint: the tries so far no longer count to the limit."""
        (self._attempts / f"{self._own_attempt}.progressed").touch()

    def _run(self, function: Callable[[], StoredRecord], last_try: bool) -> None:
        log.info("Attempt %d has started.", self._own_attempt)
        try:
            self._finish(Outcome(state="done", result=function().model_dump(mode="json")))
        except CancelledError:
            pass
        except Exception as error:
            certain = isinstance(error, SegwrightError) and not isinstance(error, UnavailableError)
            certain &= not breaks_process(error)
            if not certain:
                log.exception("Attempt %d at %s failed.", self._own_attempt, self.folder.name)
            if certain or last_try:
                self.fail(error_message(error), refused=isinstance(error, InputError))
            if breaks_process(error):
                process_unfit.set()
        log.info(
            "Attempt %d has ended.", self._own_attempt, extra={"fields": {"state": self.state}}
        )

    @contextmanager
    def _attempt(self, number: int) -> Iterator[None]:
        self._attempts.mkdir(exist_ok=True)
        claim = Attempt(host=socket.gethostname(), pid=os.getpid())
        with _linked(claim, self._attempts / str(number)) as descriptor:
            self._own_attempt, ended = number, threading.Event()
            heartbeat = threading.Thread(
                target=self._send_heartbeats, args=(descriptor, ended), daemon=True
            )
            heartbeat.start()
            try:
                yield
            finally:
                ended.set()
                heartbeat.join()
                os.utime(descriptor, (0, 0))

    def _send_heartbeats(self, descriptor: int, ended: threading.Event) -> None:
        cancelled_s = 0.0
        while not ended.wait(HEARTBEAT_S):
            with suppress(OSError):  # A shared mount may be away for a moment.
                os.utime(descriptor)
                cancelled_s = cancelled_s + HEARTBEAT_S if self._is_cancelled() else 0.0
            if cancelled_s > CANCEL_GRACE_S:
                process_unfit.set()

    def _is_cancelled(self) -> bool:
        superseded = (
            self._own_attempt > 0 and (self._attempts / str(self._own_attempt + 1)).exists()
        )
        return superseded or self.has_ended or not self.folder.exists()

    def _is_live(self, number: int) -> bool:
        path = self._attempts / str(number)
        try:
            host = Attempt.read(path).host
            with path.open() as file:  # Opening makes NFS fetch the time afresh.
                silent_s = time.time() - os.fstat(file.fileno()).st_mtime
                locked = not can_lock(file, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False
        if locked:
            return silent_s < LOCKED_HEARTBEAT_TIMEOUT_S
        # Not every shared mount shows another machine's locks.
        return host != socket.gethostname() and silent_s < HEARTBEAT_TIMEOUT_S

    def _highest(self, suffix: str) -> int:
        paths = self._attempts.glob("[0-9]*")
        return max((int(path.stem) for path in paths if path.suffix == suffix), default=0)

    def _finish(self, outcome: Outcome) -> None:
        with suppress(FileExistsError), _linked(outcome, self._outcome):
            sync(self.folder)


@contextmanager
def _linked(record: StoredRecord, path: Path) -> Iterator[int]:
    """Make `path`, whole and locked from its first moment, or raise `FileExistsError`."""
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")
    with draft.open("x", encoding="utf-8") as file:
        try:
            file.write(record.model_dump_json(indent=1))
            file.flush()
            os.fsync(file.fileno())
            fcntl.flock(file, fcntl.LOCK_EX)
            path.hardlink_to(draft)
        finally:
            draft.unlink()
        yield file.fileno()
