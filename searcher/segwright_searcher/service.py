"""The searcher: runs the queued searches one at a time, oldest first."""

import time
from typing import NoReturn

from segwright_searcher.cross_validation import cross_validate
from segwright_searcher.run import SearchRun
from segwright_searcher.store import SearchStore
from segwright_searcher.strategies.paper import paper_search
from segwright_searcher.strategies.weight_inheritance import WeightInheritanceSearch
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.work import Work
from segwright_shared.training.tasks import PUBLICATION_TASK, PublicationResult, Trained
from segwright_shared.workspace.paths import Workspace
from segwright_shared.workspace.services import leading

IDLE_S = 0.5


def run(workspace: Workspace) -> NoReturn:
    searches = SearchStore(workspace)
    with leading(workspace, "searcher"):
        while True:
            for id in searches.waiting()[:1]:
                run_search(searches, id)
            time.sleep(IDLE_S)


def run_search(searches: SearchStore, id: str) -> None:
    """Run a search, unless another process is running it."""
    work = searches.work(id)
    work.perform(lambda: _search_and_publish(work, ModelRegistry(searches.workspace)))
    if work.has_ended:
        searches.cancel(id)  # Ends whatever trials a failure or a late cancellation left behind.


def _search_and_publish(work: Work, models: ModelRegistry) -> PublicationResult:
    run = SearchRun(work)
    plan, initial_weights, inherited = run.plan, run.spec.initial_weights, Trained()
    if run.request.search and run.request.preset == "paper":
        plan = paper_search(run)
    elif run.request.search:
        plan, initial_weights, inherited = WeightInheritanceSearch(run).winner()
    run.update(winner=plan.method.architecture)
    if run.request.fold == "all":
        published = cross_validate(run, plan)
    else:
        publication = run.publication(plan, initial_weights, inherited)
        published = run.publish("training in full", PUBLICATION_TASK, publication)
    limit_s = run.request.max_latency
    if limit_s and (took_s := models.get(published.model).card.scores.seconds_per_case) > limit_s:
        missed = (
            f"It takes {took_s:g} s a case, over the limit of {limit_s:g} s. Search for longer."
        )
        return published.replace(notes=(*published.notes, missed))
    return published
