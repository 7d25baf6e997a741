"""Jobs: a folder each, with the order, its files, its attempts and at last its outputs."""

import os
import re
import shutil
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from segwright_gateway.order import Order
from segwright_inference.result import Result
from segwright_shared.attempts import State, Work
from segwright_shared.errors import InputError, NotFoundError, SegwrightError
from segwright_shared.models import Models
from segwright_shared.records import Model, Record, staged
from segwright_shared.workspace import NAME_PATTERN, Workspace, checked_name

TASK = "jobs.segment"
REQUEST, INPUT, OUTPUT, RESULT = "job.json", "input", "output", "result.json"

Origin = Literal["http", "pacs"]


class JobRequest(Record):
    """`owner` is the name of the token, or of the DICOM caller, that sent it."""

    order: Order
    owner: str
    origin: Origin
    created: datetime


class Job(Model):
    """A job as callers see it. `refused` says that the `error` lay in the input."""

    id: str
    status: State
    model: str
    owner: str
    origin: Origin
    created: datetime
    finished: datetime | None = None
    error: str | None = None
    refused: bool = False
    files: list[str]
    result: Result | None = None


class Jobs:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.root = workspace.jobs

    def create(
        self, files: Path, order: Order, owner: str, origin: Origin = "http", id: str | None = None
    ) -> Job:
        """Queue a job, which is on disk when this returns. An `id` that exists is left as it is.

        The folder `files` is in the workspace. It is linked, not moved: the caller removes it.
        """
        folder = self.root / checked_name(id or uuid.uuid4().hex[:16])
        pinned = Models(self.workspace).get(order.model).card.reference
        order = order.but(model=pinned)
        request = JobRequest(order=order, owner=owner, origin=origin, created=datetime.now(UTC))
        self.root.mkdir(mode=0o700, exist_ok=True)
        try:
            with staged(folder) as draft:
                request.write(draft / REQUEST)
                _link_tree(files, draft / INPUT)
        except OSError:
            if not folder.exists():
                raise
        Work(folder).tend(TASK)
        return self.get(folder.name)

    def folder(self, id: str) -> Path:
        if not (re.fullmatch(NAME_PATTERN, id) and (self.root / id).is_dir()):
            raise no_such_job()
        return self.root / id

    def folders(self) -> list[Path]:
        return list(self.root.glob("[!.]*"))

    def unfinished(self) -> list[Work]:
        return [work for work in map(Work, self.folders()) if not work.has_ended]

    def request(self, id: str) -> JobRequest:
        try:
            return JobRequest.read(self.folder(id) / REQUEST)
        except FileNotFoundError:
            raise no_such_job() from None

    def get(self, id: str) -> Job:
        request, work = self.request(id), Work(self.root / id)
        state, outcome = work.state, work.outcome
        result = Result.model_validate(outcome.result) if outcome and outcome.result else None
        return Job(
            id=id,
            status=outcome.state if outcome else state,
            model=request.order.model,
            owner=request.owner,
            origin=request.origin,
            created=request.created,
            finished=outcome.finished if outcome else None,
            error=outcome.error if outcome else None,
            refused=bool(outcome and outcome.refused),
            files=[*result.files, RESULT] if result else [],
            result=result,
        )

    def all(self) -> list[Job]:
        """Newest first. A job that is being deleted, or is damaged, hides no other."""
        jobs = []
        for folder in self.folders():
            with suppress(SegwrightError):
                jobs.append(self.get(folder.name))
        return sorted(jobs, key=lambda job: job.created, reverse=True)

    def file(self, id: str, name: str) -> Path:
        job = self.get(id)
        if name not in job.files:
            files = ", ".join(job.files) or "none"
            raise NotFoundError(f"The job has no such file. It is {job.status}; files: {files}.")
        return self.root / id / OUTPUT / name

    def cancel(self, id: str) -> None:
        Work(self.folder(id)).cancel()

    def retry(self, id: str) -> None:
        work = Work(self.folder(id))
        if work.state not in ("failed", "cancelled"):
            raise InputError(f"The job is {work.state}. Only a failed or cancelled one is retried.")
        work.reopen()
        work.tend(TASK)

    def delete(self, id: str) -> None:
        """It vanishes at once, by a rename; what a kill leaves of it is swept up later."""
        shutil.rmtree(
            self.folder(id).rename(self.root / f".{uuid.uuid4().hex}"), ignore_errors=True
        )

    def run(self, id: str) -> Result:
        """On a worker. An attempt that was killed just before its end may have left the outputs."""
        folder, order = self.folder(id), self.request(id).order
        if not (folder / OUTPUT).exists():
            with staged(folder / OUTPUT) as draft:
                order.carry_out(Models(self.workspace), folder / INPUT, draft)
        return Result.read(folder / OUTPUT / RESULT)


def no_such_job() -> NotFoundError:
    return NotFoundError("There is no such job. It may have been deleted, or have expired.")


def _link_tree(source: Path, target: Path) -> None:
    target.mkdir()
    for path in source.iterdir():
        (_link_tree if path.is_dir() else os.link)(path, target / path.name)
