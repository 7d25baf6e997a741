"""Accepting, rejecting and correcting a job's result."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from segwright_gateway.jobs.review import LOCK, Review, ReviewState, outputs_of
from segwright_gateway.jobs.revisions import Revisions, mark_revision, reports_in, source_of
from segwright_gateway.jobs.store import Job, JobStore
from segwright_gateway.pacs.outbox import Outbox
from segwright_inference.correction import corrected
from segwright_inference.outputs.formats import FORMATS
from segwright_inference.result import Result
from segwright_shared.atomic import staged
from segwright_shared.errors import ConflictError, InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import JOB_INPUT, JOB_REVIEW


class Reviewer:
    """Someone, called `name`, who has seen a `version` of a job's review."""

    def __init__(self, jobs: JobStore, id: str, name: str, version: int) -> None:
        self.jobs, self.id, self.name, self.version = jobs, id, name, version
        self.folder, self.record = jobs.folder(id), jobs.record(id)

    def decide(self, state: ReviewState, checked: Collection[int] | None = None) -> None:
        """Without `checked`, accepting vouches for the phases that the numbers come from."""
        with self._turn() as (job, result):
            review = job.review
            if state == "accepted":
                if checked is None:
                    checked = [*review.checked, *(phase.number for phase in result.key_phases)]
                else:
                    checked = _phases(checked, self.jobs.mask(self.id))
                review = review.replace(checked=sorted(set(checked)))
                state = "corrected" if review.correction else state
                if job.held:
                    self._send(self.record.send_to, review.correction)
            self._save(review.replace(state=state))

    def correct(
        self,
        mask: Volume,
        scratch: Path,
        ed_phase: int | None = None,
        es_phase: int | None = None,
        checked: Collection[int] | None = None,
    ) -> None:
        """Measure the mask and write its outputs, which then replace the job's.

        Without `checked`, the phases that changed join those that were checked before.
        """
        with self._turn() as (job, _):
            review, before = job.review, self.jobs.mask(self.id)
        card, study = self.jobs.card(self.id), self.jobs.study(self.id)
        segmentation = corrected(study, mask, card, ed_phase=ed_phase, es_phase=es_phase)
        if checked is None:
            checked = [*review.checked, *_changed(before, segmentation.mask)]
        review = review.replace(
            state="corrected",
            correction=review.correction + 1,
            checked=_phases(checked, before),
            ed_phase=ed_phase,
            es_phase=es_phase,
        )
        request, draft = self.record.request, scratch / "output"
        models = ModelRegistry(self.jobs.workspace)
        segmentation = request.compared(segmentation, models, self.folder / JOB_INPUT)
        formats = [name for name in request.formats if not FORMATS[name].needs_probabilities]
        result = request.replace(formats=formats).write(segmentation, draft)
        with self._turn():
            if self.record.study:
                revisions = Revisions(self.jobs.workspace, self.id, self.record, review.correction)
                revisions.add(source_of(study, segmentation, result), draft)
                self._send({*self.record.send_to, *revisions.archives()}, review.correction)
            else:
                earlier = reports_in(outputs_of(self.folder, review.correction - 1))
                mark_revision(draft, review.correction + 1, earlier)
            self._keep(draft, outputs_of(self.folder, review.correction))
            self._save(review)

    @contextmanager
    def _turn(self) -> Iterator[tuple[Job, Result]]:
        with lock(self.jobs.workspace, LOCK):
            job = self.jobs.get(self.id)
            if job.result is None:
                raise InputError(f"The job is {job.status}, so it has no result to review.")
            if (review := job.review).version != self.version:
                who = f"{review.by} has marked this result" if review.by else "This result is"
                raise ConflictError(
                    f"{who} {review.state}, in version {review.version} of its review. Look at "
                    "that before you change it."
                )
            yield job, job.result

    def _send(self, archives: Collection[str], correction: int) -> None:
        """Before the review is saved, so that a kill cannot leave an approved result unsent."""
        Outbox(self.jobs.workspace).expect(self.id, archives, correction)

    def _keep(self, draft: Path, target: Path) -> None:
        shutil.rmtree(target, ignore_errors=True)  # A save that was killed may have left one.
        with staged(target) as hidden:
            draft.rename(hidden)

    def _save(self, review: Review) -> None:
        signed = review.replace(version=self.version + 1, by=self.name, at=datetime.now(UTC))
        signed.write(self.folder / JOB_REVIEW)


def _changed(before: Volume, after: Volume) -> Sequence[int]:
    pairs = enumerate(zip(before.phases, after.phases, strict=True))
    return [number for number, pair in pairs if not np.array_equal(*pair)]


def _phases(checked: Collection[int], mask: Volume) -> list[int]:
    if not set(checked) <= set(range(count := len(mask.phases))):
        raise InputError(f"checked: Counted from 0, the scan has phases 0 to {count - 1}.")
    return sorted(set(checked))
