"""The datasets that a search can name, and making one of reviewed results."""

import logging
from typing import Self

from apiflask import APIBlueprint
from flask.typing import ResponseReturnValue

from segwright_gateway import audit
from segwright_gateway.http.access import current_workspace
from segwright_gateway.http.admission import compute_slot
from segwright_gateway.http.bodies import read_json
from segwright_gateway.http.openapi import documented, json_of
from segwright_gateway.http.uploads import scratch
from segwright_gateway.jobs.learning import keep_as_dataset
from segwright_gateway.jobs.listing import Listing
from segwright_gateway.jobs.store import JobStore
from segwright_shared.channels import Channel
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import SegwrightError
from segwright_shared.labels import Label
from segwright_shared.records import FrozenRecord
from segwright_shared.workspace.paths import checked_name

blueprint = APIBlueprint("datasets", __name__, url_prefix="/v1/datasets")
log = logging.getLogger(__name__)


class DatasetSummary(FrozenRecord):
    """Case names and paths stay on the server."""

    name: str
    channels: tuple[Channel, ...]
    labels: tuple[Label, ...]
    cases: int
    patients: int

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return cls(
            name=dataset.name,
            channels=dataset.channels,
            labels=dataset.labels,
            cases=len(dataset.cases),
            patients=len(dataset.patients),
        )


class ReviewedDataset(FrozenRecord):
    """The ids of `jobs`; without them, every accepted or corrected result of `model`, or of any."""

    name: str
    model: str | None = None
    jobs: list[str] | None = None


@blueprint.get("")
@documented(json_of(DatasetSummary, many=True))
def index() -> ResponseReturnValue:
    """List the registered datasets"""
    datasets, found = DatasetRegistry(current_workspace()), []
    for name in datasets.names():
        try:
            found.append(DatasetSummary.of(datasets.get(name)).model_dump(mode="json"))
        except SegwrightError as error:
            log.warning("%s", error)
    return found


@blueprint.post("")
@documented(json_of(DatasetSummary), body=json_of(ReviewedDataset), status=201)
def create() -> ResponseReturnValue:
    """Keep accepted and corrected results as a dataset

    Of a cine, only the phases that were checked become cases.
    """
    wanted, jobs = read_json(ReviewedDataset), JobStore(current_workspace())
    name = checked_name(wanted.name)
    if wanted.jobs is None:
        listings = (Listing(review=x, model=wanted.model) for x in ("accepted", "corrected"))
        reviewed = [job for listing in listings for job in listing.jobs(jobs)]
    else:
        reviewed = list(map(jobs.get, dict.fromkeys(wanted.jobs)))
    with scratch() as folder, compute_slot():
        dataset = keep_as_dataset(jobs, reviewed, name, folder)
    audit.note(dataset=name, jobs=[job.id for job in reviewed])
    return DatasetSummary.of(dataset).model_dump(mode="json"), 201
