"""Jobs: a folder each, with the request, its files, its attempts and at last its outputs."""

import os
import re
import shutil
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from segwright_gateway.jobs.index import CHANGES, JobRecord, Origin, job_index
from segwright_gateway.jobs.request import SegmentationRequest
from segwright_gateway.jobs.revisions import Revisions
from segwright_inference.result import Result
from segwright_shared.atomic import staged
from segwright_shared.errors import InputError, NotFoundError, SegwrightError
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.work import State, Work
from segwright_shared.records import FrozenRecord
from segwright_shared.workspace.changes import mark_change
from segwright_shared.workspace.paths import (
    JOB,
    JOB_INPUT,
    JOB_OUTPUT,
    NAME_PATTERN,
    RESULT,
    Workspace,
    checked_name,
)

TASK = "jobs.segment"


class Job(FrozenRecord):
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


class JobStore:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.root = workspace.jobs
        self.index = job_index(workspace)

    def create(
        self,
        files: Path,
        request: SegmentationRequest,
        owner: str,
        id: str | None = None,
        token: str | None = None,
        study: str | None = None,
    ) -> Job:
        """Queue a job, which is on disk when this returns. An `id` that exists is left as it is.

        The folder `files` is in the workspace. It is linked, not moved: the caller removes it.
        `JobRecord` explains the rest.
        """
        folder = self.root / checked_name(id or uuid.uuid4().hex[:16])
        pinned = ModelRegistry(self.workspace).get(request.model).card.reference
        request = request.replace(model=pinned)
        record = JobRecord(
            request=request,
            owner=owner,
            origin="pacs" if study else "http",
            created=datetime.now(UTC),
            token=token,
            study=study,
        )
        self.root.mkdir(mode=0o700, exist_ok=True)
        try:
            with staged(folder) as draft:
                record.write(draft / JOB)
                _link_tree(files, draft / JOB_INPUT)
        except OSError:
            if not folder.exists():
                raise
        Work(folder).ensure_queued(TASK)
        return self.get(folder.name)

    def folder(self, id: str) -> Path:
        if not (re.fullmatch(NAME_PATTERN, id) and (self.root / id).is_dir()):
            raise no_such_job()
        return self.root / id

    def folders(self) -> list[Path]:
        return [self.root / id for id in self.index.entries()]

    def unfinished(self) -> list[Work]:
        entries = self.index.entries().items()
        return [Work(self.root / id) for id, entry in entries if entry.ended is None]

    def record(self, id: str) -> JobRecord:
        try:
            return JobRecord.read(self.folder(id) / JOB)
        except FileNotFoundError:
            raise no_such_job() from None

    def get(self, id: str, token: str | None = None) -> Job:
        """With the id of a `token`, only its own jobs are found."""
        record, work = self.record(id), Work(self.root / id)
        if token not in (None, record.token):
            raise no_such_job()
        state, outcome = work.state, work.outcome
        result = Result.model_validate(outcome.result) if outcome and outcome.result else None
        return Job(
            id=id,
            status=outcome.state if outcome else state,
            model=record.request.model,
            owner=record.owner,
            origin=record.origin,
            created=record.created,
            finished=outcome.finished if outcome else None,
            error=outcome.error if outcome else None,
            refused=bool(outcome and outcome.refused),
            files=[*result.files, RESULT] if result else [],
            result=result,
        )

    def all(self, token: str | None = None, limit: int | None = None) -> list[Job]:
        """Newest first. A job that is being deleted, or is damaged, hides no other."""
        jobs: list[Job] = []
        for id, entry in self.index.entries().items():
            if token in (None, entry.token):
                with suppress(SegwrightError):
                    jobs.append(self.get(id, token))
                if len(jobs) == limit:
                    break
        return jobs

    def file(self, id: str, name: str) -> Path:
        job = self.get(id)
        if name not in job.files:
            files = ", ".join(job.files) or "none"
            raise NotFoundError(f"The job has no such file. It is {job.status}; files: {files}.")
        return self.root / id / JOB_OUTPUT / name

    def cancel(self, id: str) -> None:
        Work(self.folder(id)).cancel()

    def retry(self, id: str) -> None:
        work = Work(self.folder(id))
        if work.state not in ("failed", "cancelled"):
            raise InputError(f"The job is {work.state}. Only a failed or cancelled one is retried.")
        work.reopen()
        mark_change(self.workspace, CHANGES)
        work.ensure_queued(TASK)

    def delete(self, id: str) -> None:
        """The folder is renamed first, so it is gone at once. `JobMonitor` removes any remains."""
        remains = self.folder(id).rename(self.root / f".{uuid.uuid4().hex}")
        mark_change(self.workspace, CHANGES)  # A PACS study that is sent again has the same id.
        shutil.rmtree(remains, ignore_errors=True)

    def run(self, id: str) -> Result:
        """Segment the job's study, unless an attempt that was then killed has already done so."""
        folder, record = self.folder(id), self.record(id)
        if not (folder / JOB_OUTPUT).exists():
            with staged(folder / JOB_OUTPUT) as draft:
                models = ModelRegistry(self.workspace)
                segmentation = record.request.segment(models, folder / JOB_INPUT)
                result = record.request.write(segmentation, draft)
                if record.study:
                    Revisions(self.workspace, id, record).add(segmentation, result, draft)
        return Result.read(folder / JOB_OUTPUT / RESULT)


def no_such_job() -> NotFoundError:
    return NotFoundError("There is no such job. It may have been deleted, or have expired.")


def _link_tree(source: Path, target: Path) -> None:
    target.mkdir()
    for path in source.iterdir():
        (_link_tree if path.is_dir() else os.link)(path, target / path.name)
