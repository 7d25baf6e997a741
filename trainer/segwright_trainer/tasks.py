"""The Celery tasks of a trainer worker."""

from collections.abc import Callable
from typing import TypeVar

import torch
from celery import shared_task

from segwright_shared.attempts import Work
from segwright_shared.errors import SegwrightError
from segwright_shared.records import Record
from segwright_shared.trainings import (
    PUBLICATION_TASK,
    REQUEST,
    TRIAL_TASK,
    Publication,
    Training,
    Trial,
)
from segwright_trainer.publishing import train_and_publish
from segwright_trainer.session import CHECKPOINT
from segwright_trainer.trial import run_trial

T = TypeVar("T", bound=Training)


@shared_task(name=TRIAL_TASK)
def trial(path: str) -> None:
    perform(Work.at(path), Trial, run_trial)


@shared_task(name=PUBLICATION_TASK)
def publication(path: str) -> None:
    perform(Work.at(path), Publication, train_and_publish)


def perform(work: Work, kind: type[T], function: Callable[[T, Work], Record]) -> None:
    def run() -> Record:
        try:
            return function(kind.read(work.folder / REQUEST), work)
        except torch.OutOfMemoryError:
            raise SegwrightError(
                "The GPU ran out of memory. Lower recipe.gpu_batch_size."
            ) from None
        finally:
            torch.cuda.empty_cache()

    # Work that an interrupted search left in the queue must not hold up the next one.
    if Work(work.folder.parent.parent).state == "running":
        work.perform(run)
    if work.has_ended:
        (work.folder / CHECKPOINT).unlink(missing_ok=True)
