"""The Celery tasks of a trainer worker."""

from collections.abc import Callable

import torch
from celery import shared_task

from segwright_shared.errors import SegwrightError
from segwright_shared.queue.work import Work
from segwright_shared.records import StoredRecord
from segwright_shared.training.tasks import (
    FOLD_TASK,
    POOLING_TASK,
    PUBLICATION_TASK,
    TRIAL_TASK,
    Pooling,
    Publication,
    Training,
    Trial,
)
from segwright_shared.workspace.paths import CHECKPOINT, TRIAL_REQUEST
from segwright_trainer.publishing.folds import pool_and_publish, train_fold
from segwright_trainer.publishing.publication import train_and_publish
from segwright_trainer.training.memory import is_out_of_memory
from segwright_trainer.training.trial import run_trial


@shared_task(name=TRIAL_TASK)
def trial(path: str) -> None:
    perform(Work.at(path), Trial, run_trial)


@shared_task(name=PUBLICATION_TASK)
def publication(path: str) -> None:
    perform(Work.at(path), Publication, train_and_publish)


@shared_task(name=FOLD_TASK)
def fold(path: str) -> None:
    perform(Work.at(path), Publication, train_fold)


@shared_task(name=POOLING_TASK)
def pooling(path: str) -> None:
    perform(Work.at(path), Pooling, pool_and_publish)


def perform[T: Training](
    work: Work, kind: type[T], function: Callable[[T, Work], StoredRecord]
) -> None:
    def run() -> StoredRecord:
        try:
            return function(kind.read(work.folder / TRIAL_REQUEST), work)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise SegwrightError(
                "The trainer ran out of memory. Give it more, or choose a smaller network or batch."
            ) from None
        finally:
            torch.cuda.empty_cache()

    # Work that an interrupted search left in the queue must not hold up the next one.
    if Work(work.folder.parent.parent).state == "running":
        work.perform(run)
    if work.has_ended:
        (work.folder / CHECKPOINT).unlink(missing_ok=True)
