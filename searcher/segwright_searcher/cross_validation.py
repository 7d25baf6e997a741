"""`--fold all`: the folds share the budget that is left, with one on each worker at a time."""

import math

from segwright_searcher.run import SearchRun
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import fold_count
from segwright_shared.training.recipe import Plan
from segwright_shared.training.tasks import (
    FOLD_TASK,
    POOLING_TASK,
    Pooling,
    Publication,
    PublicationResult,
    Trained,
)
from segwright_shared.workspace.paths import FIRST_STEP_TRIAL, FOLD_TRIAL, Workspace
from segwright_shared.workspace.services import running_services

POOLING_S = 1.0
LEAST_SHARE = 0.25
"""Of an even share of the budget. A fold with no time at all would spoil the whole result."""
SEARCH_NOTE = (
    "The network was chosen on fold 0's training and validation patients, whom the other folds "
    "score. No fold inherits weights from that search."
)


def cross_validate(run: SearchRun, plan: Plan) -> PublicationResult:
    workspace = Workspace.from_settings()
    count = fold_count(DatasetRegistry(workspace).get(run.request.dataset))
    if run.request.search:
        run.note(SEARCH_NOTE)
    # One step starts the workers, so that they can be counted, and prepares the cases.
    one_step = plan.replace(recipe=plan.recipe.replace(steps=1))
    run.results("preparing the folds", {FIRST_STEP_TRIAL: run.trial(one_step, -1, 1)})

    def whole() -> Publication:
        return run.publication(plan, run.spec.initial_weights, Trained())

    waiting = list(range(count))
    while waiting:
        begun = [n for n in waiting if run.has_begun(FOLD_TRIAL.format(n))]
        workers = max(sum(x.role == "training-worker" for x in running_services(workspace)), 1)
        batch = begun or waiting[:workers]
        least_s = LEAST_SHARE * run.request.budget_s / count
        seconds = max((whole().seconds - POOLING_S) / math.ceil(len(waiting) / workers), least_s)
        folds = {
            FOLD_TRIAL.format(n): whole().replace(
                fold=n, seed=run.request.seed + n, seconds=seconds
            )
            for n in batch
        }
        run.complete(f"training fold {', '.join(map(str, batch))}", FOLD_TASK, folds, Trained)
        waiting = [n for n in waiting if n not in batch]
    pooling = Pooling(**dict(whole()), folds=count, ensemble=run.request.ensemble)
    return run.publish("pooling the folds", POOLING_TASK, pooling)
