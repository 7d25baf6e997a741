"""What a person has made of a job's result."""

from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from segwright_shared.records import StoredRecord
from segwright_shared.workspace.paths import JOB_CORRECTIONS, JOB_OUTPUT, JOB_REVIEW

LOCK = "reviews"

ReviewState = Literal["unreviewed", "accepted", "corrected", "rejected"]
Hold = Literal["none", "doubtful", "all"]


class Review(StoredRecord):
    """`version` counts the changes. Whoever makes one names the version that they saw.

    `correction` counts the saved masks, and 0 is the model's own. Phases count from 0: those that
    someone has `checked`, and the end-diastole and end-systole that they chose, if they did.
    """

    state: ReviewState = "unreviewed"
    version: int = 0
    by: str | None = None
    at: datetime | None = None
    correction: int = 0
    checked: tuple[int, ...] = ()
    ed_phase: int | None = None
    es_phase: int | None = None

    @classmethod
    def of(cls, job: Path) -> Self:
        return cls.read(job / JOB_REVIEW) if (job / JOB_REVIEW).exists() else cls()

    @property
    def is_approved(self) -> bool:
        return self.state in ("accepted", "corrected")

    def holds(self, hold: Hold, is_doubtful: bool) -> bool:
        """Whether the result is kept from its archives. One whose review was undone always is."""
        is_due = hold == "all" or (hold == "doubtful" and is_doubtful) or self.version > 0
        return is_due and not self.is_approved


def outputs_of(job: Path, correction: int) -> Path:
    return job / JOB_CORRECTIONS / str(correction) if correction else job / JOB_OUTPUT
