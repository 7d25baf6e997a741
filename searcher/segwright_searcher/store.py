"""Searches in the workspace. Each is a piece of work, whose folder holds its trials' work."""

import re
import uuid
from contextlib import suppress
from datetime import UTC, datetime

from pydantic import ValidationError

from segwright_searcher.progress import Published, Search
from segwright_searcher.request import SearchRequest
from segwright_searcher.spec import SearchSpec, spec_for
from segwright_shared.atomic import staged
from segwright_shared.errors import NotFoundError, SegwrightError
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.work import COMMITS, Work
from segwright_shared.training.tasks import PublicationResult
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import (
    FINAL_TRIAL,
    FOLD_TRIAL,
    OUT_OF_FOLD,
    SEARCH_PROGRESS,
    SEARCH_SPEC,
    TRAINED,
    TRIALS,
    Workspace,
)

INTERRUPTED = "interrupted; it resumes under a searcher, or when its command is run again"


def has_trained_weights(search: Work) -> bool:
    return any((trial.folder / TRAINED).exists() for trial in _full_trainings(search))


def _full_trainings(search: Work) -> list[Work]:
    patterns = FINAL_TRIAL, FOLD_TRIAL.format("*")
    return [Work(folder) for each in patterns for folder in (search.folder / TRIALS).glob(each)]


def _still_holds(note: str, in_use: str) -> bool:
    """A note on which version keeps the name is outdated by a promotion."""
    return set(re.findall(r"(\S+) keeps the name", note)) <= {in_use}


class SearchStore:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def submit(self, requests: list[SearchRequest]) -> list[Search]:
        """Queue them all, or none if one is refused."""
        orders = [spec_for(request, self.workspace) for request in requests]
        return [self._store(spec) for spec in orders]

    def interrupted(self, request: SearchRequest) -> Search | None:
        """An unfinished search for the same request, which nobody is running.

        One that failed after its training had ended counts too, and is queued again.
        """
        for id in self._ids():
            work = self.work(id)
            is_trained = work.state == "failed" and has_trained_weights(work)
            if (is_trained or work.state == "queued") and self.spec(id).request == request:
                if is_trained:
                    for trial in _full_trainings(work):
                        if trial.state != "done":
                            trial.reopen()
                    work.reopen()
                return self.get(id)
        return None

    def waiting(self) -> list[str]:
        """Oldest first."""
        works = (Work(self.workspace.searches / id) for id in self._ids())
        return [w.folder.name for w in works if not w.has_ended and w.state == "queued"]

    def all(self) -> list[Search]:
        """Newest first."""
        return [self.shown(id) for id in reversed(self._ids())]

    def shown(self, id: str) -> Search:
        """As `get`, but one that cannot be read says so, and so hides no other."""
        folder = self.work(id).folder
        try:
            return self.get(id)
        except SegwrightError, OSError, ValidationError:
            return Search(
                id=id,
                dataset="unknown",
                name="unknown",
                status="failed",
                stage="failed",
                created=datetime.fromtimestamp(folder.stat().st_mtime, UTC),
                budget_s=0,
                seconds_left=0,
                error="Its record is damaged, or was written by a newer Segwright.",
            )

    def get(self, id: str) -> Search:
        work = self.work(id)
        status = work.state
        search = Search.read(work.folder / SEARCH_PROGRESS).replace(status=status, error=work.error)
        if status == "running":
            return search
        if status == "queued":
            return search.replace(stage=INTERRUPTED, trials_running=0) if work.attempts else search
        search = search.replace(stage=status, seconds_left=0, trials_running=0)
        if status != "done":
            return search
        published, summary = work.result(PublicationResult), None
        with suppress(SegwrightError):  # The model may have been deleted.
            card = (models := ModelRegistry(self.workspace)).get(published.model).card
            summary = Published.of(card, models.current(card.name))
            notes = [note for note in published.notes if _still_holds(note, summary.in_use)]
            published = published.replace(notes=notes)
        masks = work.folder / OUT_OF_FOLD
        return search.replace(
            model=published.model,
            published=summary,
            out_of_fold=str(masks) if masks.exists() else None,
            notes=[*search.notes, *published.notes],
            warnings=published.warnings,
        )

    def cancel(self, id: str) -> Search:
        """A search that is already publishing its model is left to end."""
        work = self.work(id)
        with lock(self.workspace, COMMITS):
            trials = [Work(folder) for folder in work.folder.glob(f"{TRIALS}/[!.]*")]
            if not any(trial.is_committed for trial in trials):
                for each in (work, *trials):
                    if not each.has_ended:
                        each.cancel()
        return self.get(id)

    def spec(self, id: str) -> SearchSpec:
        return SearchSpec.read(self.work(id).folder / SEARCH_SPEC)

    def work(self, id: str) -> Work:
        folder = self.workspace.searches / id
        if not re.fullmatch(r"[0-9a-f-]{1,40}", id) or not folder.exists():
            raise NotFoundError(f"There is no search {id[:80]!r}.")
        return Work(folder)

    def _ids(self) -> list[str]:
        return sorted(folder.name for folder in self.workspace.searches.glob("[0-9]*"))

    def _store(self, spec: SearchSpec) -> Search:
        now, request = datetime.now(UTC), spec.request
        search = Search(
            id=f"{now:%Y%m%d-%H%M%S}-{now.microsecond:05x}{uuid.uuid4().hex[:3]}",
            dataset=request.dataset,
            name=request.name,
            is_training=not request.search,
            created=now,
            budget_s=request.budget_s,
            seconds_left=request.budget_s,
        )
        with staged(self.workspace.searches / search.id) as draft:
            spec.write(draft / SEARCH_SPEC)
            search.write(draft / SEARCH_PROGRESS)
        return search
