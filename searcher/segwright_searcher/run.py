"""One search's dealings with the workers and the clock.

A search resumes by running again from the top: work that was already requested is taken as it was
stored, and what has ended answers at once.
"""

import time
from collections.abc import Mapping
from typing import TypeVar

from segwright_searcher.orders import Order
from segwright_searcher.store import ORDER, PROGRESS, TRIALS
from segwright_shared.architecture import Architecture
from segwright_shared.attempts import Work
from segwright_shared.errors import SegwrightError
from segwright_shared.models import WEIGHTS
from segwright_shared.recipe import Plan
from segwright_shared.records import Record, staged
from segwright_shared.searches import Search
from segwright_shared.trainings import (
    PUBLICATION_TASK,
    REQUEST,
    TRIAL_TASK,
    WORKER_START_S,
    Publication,
    Published,
    Training,
    Trial,
    TrialResult,
)

POLL_S = 0.05
TEND_EVERY_S = 1.0
COMMAND_OVERHEAD_S = 2.0
FINAL = "final"

R = TypeVar("R", bound=Record)


class Run:
    def __init__(self, work: Work) -> None:
        self.work = work
        self.order = Order.read(work.folder / ORDER)
        self.request, self.plan = self.order.request, self.order.plan
        stored = Search.read(work.folder / PROGRESS)
        self.search = stored.but(iterations=[], trials=[], notes=[], iterations_done=0)
        self.deadline = time.monotonic() + stored.seconds_left
        self.ended: set[str] = set()

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def has_begun(self, name: str) -> bool:
        return self._work(name).folder.exists()

    def weights(self, name: str) -> str:
        return f"searches/{self.search.id}/{TRIALS}/{name}/{WEIGHTS}"

    def plan_with(self, architecture: Architecture, **recipe: object) -> Plan:
        method = self.plan.method.but(architecture=architecture)
        return Plan(method=method, recipe=self.plan.recipe.but(**recipe))

    def trial(self, plan: Plan, number: int, seconds: float, **fields: object) -> Trial:
        """Trials with the same `number` see the same batches."""
        request = self.request
        seed = (request.seed * 1009 + number + 1) % 2**31
        common = {"dataset": request.dataset, "fold": request.fold, "seed": seed}
        return Trial.model_validate({**common, "plan": plan, "seconds": seconds, **fields})

    def results(self, stage: str, trials: Mapping[str, Trial]) -> list[TrialResult | str]:
        """Each trial's result, or the reason that it failed. It is an error if they all fail."""
        outcomes = self._wait(stage, TRIAL_TASK, trials, TrialResult)
        if all(isinstance(outcome, str) for outcome in outcomes):
            raise SegwrightError(outcomes[0])
        return outcomes

    def publish(self, plan: Plan, parent: str | None) -> Published:
        request = self.request
        publication = Publication(
            dataset=request.dataset,
            plan=plan,
            fold=None if request.refit else request.fold,
            seed=request.seed,
            seconds=max(self.seconds_left - COMMAND_OVERHEAD_S, 0.1 * request.budget_s),
            parent=parent,
            name=request.name,
            command=self.order.command,
            search=self.search.id,
            base=self.order.base,
            notes=tuple(self.search.notes),
        )
        self.update(winner=plan.method.architecture)
        (outcome,) = self._wait(
            "training in full", PUBLICATION_TASK, {FINAL: publication}, Published
        )
        if isinstance(outcome, str):
            raise SegwrightError(outcome)
        for weights in self.work.folder.glob(f"{TRIALS}/*/{WEIGHTS}"):
            weights.unlink()
        return outcome

    def update(self, **changes: object) -> None:
        self.search = self.search.but(**changes)

    def note(self, text: str) -> None:
        self.update(notes=[*self.search.notes, text])

    def _wait(
        self, stage: str, task: str, requests: Mapping[str, Training], kind: type[R]
    ) -> list[R | str]:
        works = {name: self._work(name) for name in requests}
        for name, work in works.items():
            if not work.folder.exists():
                with staged(work.folder) as draft:
                    requests[name].write(draft / REQUEST)
                work.tend(task)
        tended, attended = 0.0, time.monotonic()
        while pending := [work for work in works.values() if not work.has_ended]:
            self.work.check_cancelled()
            if (now := time.monotonic()) - tended > TEND_EVERY_S:
                for work in pending:
                    work.tend(task)
                if running := sum(work.state == "running" for work in pending):
                    attended = now
                elif now - attended > WORKER_START_S:
                    self.deadline += now - tended
                self._record(stage, works, running)
                tended = now
            time.sleep(POLL_S)
        self.ended |= set(works)
        self.work.note_progress()
        return [
            work.result(kind) if work.state == "done" else work.error or "It was cancelled."
            for work in works.values()
        ]

    def _record(self, stage: str, works: Mapping[str, Work], running: int) -> None:
        ended = self.ended | {name for name, work in works.items() if work.has_ended}
        self.update(
            stage=stage if running else f"{stage} (waiting for a worker)",
            seconds_left=round(self.seconds_left, 1),
            trials_done=len(ended - {FINAL}),
            trials_running=running,
        )
        self.search.write(self.work.folder / PROGRESS)

    def _work(self, name: str) -> Work:
        return Work(self.work.folder / TRIALS / name)
