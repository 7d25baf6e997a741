"""Reviewing and correcting a job's result."""

from typing import Any, Literal

from apiflask import APIBlueprint, Schema
from apiflask.fields import DelimitedList, Integer
from flask.typing import ResponseReturnValue

from segwright_gateway import audit
from segwright_gateway.http.access import allow, caller, current_workspace
from segwright_gateway.http.admission import compute_slot
from segwright_gateway.http.bodies import read_json
from segwright_gateway.http.openapi import documented, files_of, json_of
from segwright_gateway.http.uploads import receive, scratch
from segwright_gateway.jobs.reviewing import Reviewer
from segwright_gateway.jobs.store import Job, JobStore
from segwright_gateway.pacs.outbox import DeliveryStatus, Outbox
from segwright_gateway.routes.jobs import audited_job, find_job
from segwright_shared.errors import InputError
from segwright_shared.io.members import Member
from segwright_shared.io.readers import read_member
from segwright_shared.records import FrozenRecord

blueprint = APIBlueprint("reviews", __name__, url_prefix="/v1/jobs/<id>")


class Decision(FrozenRecord):
    """`version` is that of the review that was seen. `checked` are a cine's phases, from 0."""

    state: Literal["accepted", "rejected", "unreviewed"]
    version: int
    checked: list[int] | None = None


class CorrectionOptions(Schema):
    version = Integer(required=True, metadata={"description": "That of the review that was seen."})
    ed_phase = Integer(metadata={"description": "From 0. By default, the largest left ventricle."})
    es_phase = Integer(metadata={"description": "From 0. By default, the smallest."})
    checked = DelimitedList(Integer(), metadata={"description": "By default, those changed."})


@blueprint.post("/review")
@allow("segment")
@documented(json_of(Job), body=json_of(Decision))
def decide(id: str) -> ResponseReturnValue:
    """Accept or reject a result

    Accepting sends one that was held. 409 says that someone else has reviewed it meanwhile.
    """
    job, decision = audited_job(id), read_json(Decision)
    _reviewer(job, decision.version).decide(decision.state, decision.checked)
    return _reviewed(id)


@blueprint.put("/mask")
@allow("segment")
@documented(json_of(Job), body=files_of("application/octet-stream"))
@blueprint.input(CorrectionOptions, location="query", arg_name="options", unknown="raise")
def correct(id: str, options: dict[str, Any]) -> ResponseReturnValue:
    """Replace a job's mask with a corrected one

    Every number and file is made again, and sent to the job's archives. The model's own mask stays,
    as model-mask.nii.gz. 409 says that someone else has reviewed the result meanwhile.
    """
    reviewer = _reviewer(audited_job(id), options.pop("version"))
    with scratch() as folder:
        upload, *others = receive(folder / "input")
        if others:
            raise InputError("Send one mask, which for a cine holds every phase.")
        with compute_slot():
            reviewer.correct(read_member(Member.at(upload.path, "The mask")), folder, **options)
    return _reviewed(id)


@blueprint.get("/deliveries")
@allow("segment")
@documented(json_of(DeliveryStatus, many=True))
def deliveries(id: str) -> ResponseReturnValue:
    """Say whether each archive has a job's latest results"""
    return [each.model_dump() for each in Outbox(current_workspace()).statuses(find_job(id))]


def _reviewer(job: Job, version: int) -> Reviewer:
    return Reviewer(JobStore(current_workspace()), job.id, caller().name, version)


def _reviewed(id: str) -> ResponseReturnValue:
    job = find_job(id)
    audit.note(review=job.review.state, correction=job.review.correction)
    return job.model_dump(mode="json")
