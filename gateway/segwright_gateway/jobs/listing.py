"""The jobs that a caller asks for, filtered, searched and sorted."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple, get_args

from segwright_gateway.jobs.index import COARSEST_TIME_S
from segwright_gateway.jobs.review import ReviewState
from segwright_gateway.jobs.store import Job, JobStore
from segwright_shared.errors import SegwrightError
from segwright_shared.workspace.paths import Workspace

REVIEW_FILTERS = (*get_args(ReviewState), "doubtful", "held")
REMEMBERED_JOBS = 100_000

Order = Literal["newest", "doubtful"]


class Summary(NamedTuple):
    """What a job is found by. `marks` are the `REVIEW_FILTERS` that it passes."""

    status: str
    model: str
    marks: frozenset[str]
    text: str
    rank: tuple[bool, bool, float]

    @classmethod
    def of(cls, job: Job) -> Summary:
        quality = job.result.quality if job.result else None
        is_open = quality is not None and job.review.state == "unreviewed"
        is_doubtful = is_open and quality is not None and quality.review
        marks = {job.review.state: quality, "doubtful": is_doubtful, "held": is_open and job.held}
        expected = quality.expected_dice if quality else None
        return cls(
            job.status,
            job.model,
            frozenset(mark for mark, is_so in marks.items() if is_so),
            " ".join((job.label, job.description, job.id, job.model, job.owner)).casefold(),
            # A scan that is unlike the model's own has no expected Dice.
            (not is_doubtful, not is_open, expected or (0 if is_doubtful else math.inf)),
        )


@dataclass(frozen=True)
class Listing:
    """Each word of `search` must be in a job's label, description, id, model or owner."""

    search: str = ""
    status: str | None = None
    review: str | None = None
    model: str | None = None
    sort: Order = "newest"
    limit: int | None = None

    def jobs(self, jobs: JobStore, token: str | None = None) -> list[Job]:
        """With the id of a `token`, only its own. A damaged job hides no other."""
        if self == Listing(limit=self.limit):
            return jobs.all(token, self.limit)
        passing = (each for each in _summaries(jobs, token) if self._passes(each[1]))
        if self.sort == "doubtful":
            passing = (each for each in sorted(passing, key=lambda each: each[1].rank))
        found = []
        for id, _ in islice(passing, self.limit):
            with suppress(SegwrightError):
                found.append(jobs.get(id))
        return found

    def _passes(self, job: Summary) -> bool:
        return (
            self.status in (None, job.status)
            and self.review in (None, *job.marks)
            and self.model in (None, job.model, job.model.partition(":")[0])
            and all(word in job.text for word in self.search.casefold().split())
        )


def _summaries(jobs: JobStore, token: str | None) -> Iterator[tuple[str, Summary]]:
    """An ended job is read again only when its folder has changed."""
    for id, entry in jobs.index.entries().items():
        if token in (None, entry.token):
            with suppress(SegwrightError, FileNotFoundError):
                changed = (jobs.root / id).stat().st_mtime
                if entry.ended and time.time() - changed > COARSEST_TIME_S:
                    yield id, _remembered(jobs.workspace, id, changed)
                else:
                    yield id, Summary.of(jobs.get(id))


@lru_cache(REMEMBERED_JOBS)
def _remembered(workspace: Workspace, id: str, changed: float) -> Summary:
    return Summary.of(JobStore(workspace).get(id))
