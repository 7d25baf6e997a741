"""Final trainings of a few steps, performed without a queue."""

import uuid

from segwright_searcher.planning.dense import starting_network
from segwright_searcher.request import SearchRequest
from segwright_searcher.spec import spec_for
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.work import Work
from segwright_shared.training.tasks import Publication
from segwright_shared.workspace.paths import ATTEMPTS, TRIAL_REQUEST
from segwright_trainer.publishing.publication import train_and_publish


def trained(workspace, steps, search=None, **options):
    """The model that is published, and the notes on its promotion."""
    config = {"recipe": {"steps": steps}}
    if not options.keys() & {"base", "network"}:
        is_flat = DatasetRegistry(workspace).get(options["dataset"]).thick_slices
        config["architecture"] = starting_network(2 if is_flat else 3, 3)
    spec = spec_for(SearchRequest(search=False, config=config, **options), workspace)
    request = Publication(
        dataset=spec.request.dataset,
        plan=spec.plan,
        fold=None if spec.request.refit else spec.request.fold,
        seed=0,
        seconds=600,
        initial_weights=spec.initial_weights,
        parent=spec.parent,
        name=spec.request.name,
        command=spec.command,
        search=search or uuid.uuid4().hex,
    )
    work = Work(workspace.root / request.search)
    request.write(work.folder / TRIAL_REQUEST)
    (work.folder / ATTEMPTS).mkdir(exist_ok=True)
    published = train_and_publish(request, work)
    return ModelRegistry(workspace).get(published.model), published.notes
