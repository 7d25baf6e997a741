"""The searcher: takes searches in the order that they came, and sees each to its model."""

import time
from typing import NoReturn

from segwright_searcher.paper_search import paper_search
from segwright_searcher.run import Run
from segwright_searcher.store import Searches
from segwright_searcher.thrifty_search import ThriftySearch
from segwright_shared.attempts import Work
from segwright_shared.locks import lock
from segwright_shared.models import Models
from segwright_shared.trainings import Published
from segwright_shared.workspace import Workspace

IDLE_S = 0.5


def run(workspace: Workspace) -> NoReturn:
    searches = Searches(workspace)
    with lock(workspace, "searcher"):
        while True:
            for id in searches.waiting()[:1]:
                conduct(searches, id)
            time.sleep(IDLE_S)


def conduct(searches: Searches, id: str) -> None:
    """Run a search, unless another process is running it."""
    work = searches.work(id)
    work.perform(lambda: _to_its_model(work, Models(searches.workspace)))
    if work.has_ended:
        searches.cancel(id)  # Ends whatever trials a failure or a late cancellation left behind.


def _to_its_model(work: Work, models: Models) -> Published:
    run = Run(work)
    plan, parent = run.plan, run.order.weights
    if run.request.search and run.request.preset == "paper":
        plan = paper_search(run)
    elif run.request.search:
        plan, parent = ThriftySearch(run).winner()
    published = run.publish(plan, parent)
    limit_s = run.request.max_latency
    if limit_s and (took_s := models.get(published.model).card.scores.seconds_per_case) > limit_s:
        missed = (
            f"It takes {took_s:g} s a case, over the limit of {limit_s:g} s. Search for longer."
        )
        return published.but(notes=(*published.notes, missed))
    return published
