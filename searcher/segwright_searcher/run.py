"""A running search: it sends trials to the workers, waits for them, and keeps to the budget.

A search resumes by running again from the top: work that was already requested is taken as it was
stored, and what has ended answers at once.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from segwright_searcher.progress import Search
from segwright_searcher.spec import SearchSpec
from segwright_searcher.store import has_trained_weights
from segwright_shared.atomic import staged
from segwright_shared.errors import SegwrightError
from segwright_shared.models.architecture import Architecture
from segwright_shared.queue.work import Work
from segwright_shared.records import StoredRecord
from segwright_shared.training.recipe import Plan
from segwright_shared.training.tasks import (
    TRIAL_TASK,
    WORKER_START_S,
    Publication,
    PublicationResult,
    Trained,
    Training,
    Trial,
    TrialResult,
)
from segwright_shared.workspace.paths import (
    CHECKPOINT,
    FINAL_TRIAL,
    FIRST_STEP_TRIAL,
    OUTCOME,
    SEARCH_PROGRESS,
    SEARCH_SPEC,
    TRIAL_REQUEST,
    TRIALS,
    WEIGHTS,
    Workspace,
)

POLL_S = 0.05
REQUEUE_EVERY_S = 1.0
COMMAND_OVERHEAD_S = 2.0
WEIGHTS_KEPT = "The trained weights are kept: the same command, run again, goes on from them."

Progress = dict[Path, int]


class SearchRun:
    def __init__(self, work: Work) -> None:
        self.work = work
        self.spec = SearchSpec.read(work.folder / SEARCH_SPEC)
        self.request, self.plan = self.spec.request, self.spec.plan
        stored = Search.read(work.folder / SEARCH_PROGRESS)
        self.search = stored.replace(iterations=[], trials=[], notes=[], iterations_done=0)
        self.deadline = time.monotonic() + stored.seconds_left
        self.ended: set[str] = set()

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    @property
    def has_winner(self) -> bool:
        """Whether the searching ended before this run resumed."""
        return self.has_begun(FINAL_TRIAL) or self.has_begun(FIRST_STEP_TRIAL)

    def has_begun(self, name: str) -> bool:
        return self._work(name).folder.exists()

    def weights(self, name: str) -> str:
        return Workspace.from_settings().relative(self._work(name).folder / WEIGHTS)

    def plan_with(self, architecture: Architecture, **recipe: object) -> Plan:
        config = self.plan.method.replace(architecture=architecture)
        return Plan(method=config, recipe=self.plan.recipe.replace(**recipe))

    def trial(self, plan: Plan, number: int, seconds: float, **fields: object) -> Trial:
        """Trials with the same `number` see the same batches."""
        request = self.request
        seed = (request.seed * 1009 + number + 1) % 2**31
        common = {"dataset": request.dataset, "fold": request.first_fold, "seed": seed}
        common["stratified"] = self.spec.stratified
        return Trial.model_validate({**common, "plan": plan, "seconds": seconds, **fields})

    def results(self, stage: str, trials: Mapping[str, Trial]) -> list[TrialResult | str]:
        """Each trial's result, or the reason that it failed. It is an error if they all fail."""
        outcomes = self._wait(stage, TRIAL_TASK, trials, TrialResult)
        if all(isinstance(outcome, str) for outcome in outcomes):
            raise SegwrightError(outcomes[0])
        return outcomes

    def publication(
        self, plan: Plan, initial_weights: str | None, inherited: Trained
    ) -> Publication:
        """The training in full, with all the time that is left."""
        request = self.request
        return Publication(
            dataset=request.dataset,
            plan=plan,
            fold=None if request.refit else request.first_fold,
            seed=request.seed,
            stratified=self.spec.stratified,
            seconds=max(self.seconds_left - COMMAND_OVERHEAD_S, 0.1 * request.budget_s),
            initial_weights=initial_weights,
            name=request.name,
            command=self.spec.command,
            search=self.search.id,
            parent=self.spec.parent,
            promote=request.promote,
            inherited=inherited,
            notes=tuple(self.search.notes),
        )

    def publish(self, stage: str, task: str, publication: Publication) -> PublicationResult:
        (result,) = self.complete(stage, task, {FINAL_TRIAL: publication}, PublicationResult)
        for weights in self.work.folder.glob(f"{TRIALS}/*/{WEIGHTS}"):
            weights.unlink()
        return result

    def complete[R: StoredRecord](
        self, stage: str, task: str, requests: Mapping[str, Training], kind: type[R]
    ) -> list[R]:
        """Their results. It is an error if any fails."""
        results = []
        for outcome in self._wait(stage, task, requests, kind):
            if isinstance(outcome, str):
                kept = f" {WEIGHTS_KEPT}" * has_trained_weights(self.work)
                raise SegwrightError(outcome + kept)
            results.append(outcome)
        return results

    def update(self, **changes: object) -> None:
        self.search = self.search.replace(**changes)

    def note(self, text: str) -> None:
        self.update(notes=[*self.search.notes, text])

    def _wait[R: StoredRecord](
        self, stage: str, task: str, requests: Mapping[str, Training], kind: type[R]
    ) -> list[R | str]:
        works = {name: self._work(name) for name in requests}
        for name, work in works.items():
            if not work.folder.exists():
                with staged(work.folder) as draft:
                    requests[name].write(draft / TRIAL_REQUEST)
                work.ensure_queued(task)
                self.work.note_progress()
        tended, attended, reached = 0.0, time.monotonic(), _progress(works)
        while pending := [work for work in works.values() if not work.has_ended]:
            self.work.check_cancelled()
            if (now := time.monotonic()) - tended > REQUEUE_EVERY_S:
                for work in pending:
                    work.ensure_queued(task)
                if running := sum(work.state == "running" for work in pending):
                    attended = now
                elif now - attended > WORKER_START_S:
                    self.deadline += now - tended
                self._record(stage, works, running)
                reached = self._noted(works, reached)
                tended = now
            time.sleep(POLL_S)
        self.ended |= set(works)
        self._noted(works, reached)
        return [
            work.result(kind) if work.state == "done" else work.error or "It was cancelled."
            for work in works.values()
        ]

    def _noted(self, works: Mapping[str, Work], reached: Progress) -> Progress:
        """Only new results renew the search's tries: a resumed one reads the old ones again."""
        if (now := _progress(works)) != reached:
            self.work.note_progress()
        return now

    def _record(self, stage: str, works: Mapping[str, Work], running: int) -> None:
        ended = self.ended | {name for name, work in works.items() if work.has_ended}
        self.update(
            stage=stage if running else f"{stage} (waiting for a worker)",
            seconds_left=round(self.seconds_left, 1),
            trials_done=len(ended - {FINAL_TRIAL, FIRST_STEP_TRIAL}),
            trials_running=running,
        )
        self.search.write(self.work.folder / SEARCH_PROGRESS)

    def _work(self, name: str) -> Work:
        return Work(self.work.folder / TRIALS / name)


def _progress(works: Mapping[str, Work]) -> Progress:
    """When each trial stored its last checkpoint, and its outcome."""
    times = {}
    for path in (work.folder / name for work in works.values() for name in (CHECKPOINT, OUTCOME)):
        with suppress(FileNotFoundError):
            times[path] = path.stat().st_mtime_ns
    return times
