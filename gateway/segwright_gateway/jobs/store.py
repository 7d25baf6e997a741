"""Jobs: a folder each, with the request, its files, its attempts and at last its outputs."""

import os
import re
import shutil
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from segwright_gateway.jobs.index import CHANGES, JobRecord, Origin, job_index
from segwright_gateway.jobs.naming import description_of, read_name, write_name
from segwright_gateway.jobs.request import SegmentationRequest
from segwright_gateway.jobs.review import LOCK, Hold, Review, outputs_of
from segwright_gateway.jobs.revisions import Revisions, source_of
from segwright_inference.result import Result
from segwright_shared.atomic import staged
from segwright_shared.errors import InputError, NotFoundError, SegwrightError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.dicom.volume import DicomVolume
from segwright_shared.io.inputs import Input, read_study
from segwright_shared.io.readers import read_image
from segwright_shared.io.study import Study
from segwright_shared.models.card import ModelCard
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.work import State, Work
from segwright_shared.records import FrozenRecord
from segwright_shared.settings import Settings
from segwright_shared.workspace.changes import mark_change
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import (
    JOB,
    JOB_DESCRIPTION,
    JOB_INPUT,
    JOB_LABEL,
    JOB_OUTPUT,
    NAME_PATTERN,
    RESULT,
    Workspace,
    checked_name,
)

TASK = "jobs.segment"
MASK = "mask.nii.gz"
MODELS_OWN = "model-"
"""After a correction, this goes before the names of the model's own files."""


class Job(FrozenRecord):
    """A job as callers see it. `refused` says that the `error` lay in the input.

    `description` is from a DICOM study's header, and is its `label` too unless it has another. A
    job that is `held` is kept from its archives. One that `expires` is then deleted.
    """

    id: str
    label: str
    description: str
    status: State
    model: str
    owner: str
    origin: Origin
    created: datetime
    finished: datetime | None = None
    expires: datetime | None = None
    error: str | None = None
    refused: bool = False
    files: list[str]
    result: Result | None = None
    review: Review
    held: bool


class JobStore:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.root = workspace.jobs
        self.index = job_index(workspace)
        self.keep = timedelta(hours=Settings().keep_jobs_hours)

    def create(
        self,
        files: Path,
        request: SegmentationRequest,
        owner: str,
        id: str | None = None,
        token: str | None = None,
        study: str | None = None,
        *,
        label: str = "",
        description: str = "",
        send_to: Sequence[str] = (),
        hold: Hold = "none",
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
            send_to=tuple(send_to),
            hold=hold,
        )
        self.root.mkdir(mode=0o700, exist_ok=True)
        try:
            with staged(folder) as draft:
                record.write(draft / JOB)
                write_name(draft / JOB_LABEL, label)
                write_name(draft / JOB_DESCRIPTION, description)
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
        files, review = [*result.files, RESULT] if result else [], Review.of(work.folder)
        if review.correction:
            result = Result.read(outputs_of(work.folder, review.correction) / RESULT)
            own = [MODELS_OWN + name for name in files if not name.endswith(".dcm")]
            files = [*result.files, RESULT, *own]
        held = bool(record.send_to and result and review.holds(record.hold, result.quality.review))
        is_kept = held or review.correction or review.state != "unreviewed"
        description = read_name(work.folder / JOB_DESCRIPTION)
        return Job(
            id=id,
            label=read_name(work.folder / JOB_LABEL) or description,
            description=description,
            status=outcome.state if outcome else state,
            model=record.request.model,
            owner=record.owner,
            origin=record.origin,
            created=record.created,
            finished=outcome.finished if outcome else None,
            expires=(review.at or outcome.finished) + self.keep
            if outcome and not is_kept
            else None,
            error=outcome.error if outcome else None,
            refused=bool(outcome and outcome.refused),
            files=files,
            result=result,
            review=review,
            held=held,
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
        return self.paths(job)[name]

    def paths(self, job: Job) -> dict[str, Path]:
        """Each of its `files`. A later correction does not change them."""
        own, latest = (outputs_of(self.root / job.id, n) for n in (0, job.review.correction))
        return {
            name: own / plain if (plain := name.removeprefix(MODELS_OWN)) != name else latest / name
            for name in job.files
        }

    def card(self, id: str) -> ModelCard:
        return ModelRegistry(self.workspace).get(self.record(id).request.model).card

    def inputs(self, id: str) -> list[Input]:
        return self.record(id).request.inputs_in(self.folder(id) / JOB_INPUT)

    def study(self, id: str) -> Study:
        channels = self.card(id).method.preprocessing.channels
        return read_study(self.inputs(id), channels, self.record(id).request.series)

    def mask(self, id: str) -> Volume:
        """The latest."""
        if MASK not in (paths := self.paths(self.get(id))):
            raise InputError(f"Job {id} has no mask. Send its study again, with the format nifti.")
        return read_image(paths[MASK])

    def rename(self, id: str, label: str) -> None:
        write_name(self.folder(id) / JOB_LABEL, label)

    def cancel(self, id: str) -> None:
        Work(self.folder(id)).cancel()

    def retry(self, id: str, series: Sequence[str] = ()) -> None:
        """`series` replaces the choice that it was sent with."""
        work = Work(self.folder(id))
        if work.state not in ("failed", "cancelled"):
            raise InputError(f"The job is {work.state}. Only a failed or cancelled one is retried.")
        if series:
            record = self.record(id)
            record.replace(request=record.request.replace(series=series)).write(work.folder / JOB)
            shutil.rmtree(work.folder / JOB_OUTPUT, ignore_errors=True)  # If it was cancelled late.
        work.reopen()
        mark_change(self.workspace, CHANGES)
        work.ensure_queued(TASK)

    def delete(self, id: str) -> None:
        """The folder is renamed first, so it is gone at once. `JobMonitor` removes any remains."""
        remains = self.folder(id).rename(self.root / f".{uuid.uuid4().hex}")
        mark_change(self.workspace, CHANGES)  # A PACS study that is sent again has the same id.
        shutil.rmtree(remains, ignore_errors=True)

    def expire(self, id: str) -> bool:
        """Delete a job, unless it has been reviewed, or awaits a review."""
        with lock(self.workspace, LOCK):
            review = Review.of(self.folder(id))
            is_due = review.version == 0  # That decides for a job that is too damaged to read.
            with suppress(SegwrightError):
                expires = self.get(id).expires
                is_due = expires is not None and (is_due or expires.timestamp() < time.time())
            if is_due:
                self.delete(id)
            return is_due

    def run(self, id: str) -> Result:
        """Segment the job's study, unless an attempt that was then killed has already done so."""
        folder, record = self.folder(id), self.record(id)
        if not (folder / JOB_OUTPUT).exists():
            with staged(folder / JOB_OUTPUT) as draft:
                models = ModelRegistry(self.workspace)
                segmentation = record.request.segment(models, folder / JOB_INPUT)
                result = record.request.write(segmentation, draft)
                study = segmentation.study
                if isinstance(image := study.tilted or study.channels[0], DicomVolume):
                    write_name(folder / JOB_DESCRIPTION, description_of(image.attributes))
                if record.study:
                    source = source_of(study, segmentation, result)
                    Revisions(self.workspace, id, record).add(source, draft)
        return Result.read(folder / JOB_OUTPUT / RESULT)


def no_such_job() -> NotFoundError:
    return NotFoundError("There is no such job. It may have been deleted, or have expired.")


def _link_tree(source: Path, target: Path) -> None:
    target.mkdir()
    for path in source.iterdir():
        (_link_tree if path.is_dir() else os.link)(path, target / path.name)
