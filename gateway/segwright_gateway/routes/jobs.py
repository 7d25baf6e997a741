"""Segmenting in the background."""

from typing import Any

from apiflask import APIBlueprint, Schema
from apiflask.fields import Integer, List, String
from apiflask.validators import Range
from flask import Response, url_for
from flask.typing import ResponseReturnValue

from segwright_gateway import audit
from segwright_gateway.http.access import allow, caller, current_workspace
from segwright_gateway.http.admission import BusyError, compute_slot
from segwright_gateway.http.openapi import STUDY, documented, files_of, json_of
from segwright_gateway.http.uploads import scratch
from segwright_gateway.jobs.store import Job, JobStore
from segwright_gateway.routes.receiving import Options, listed, receive_request
from segwright_gateway.routes.segment import download
from segwright_inference.outputs.formats import FORMATS, check_formats
from segwright_shared.errors import InputError
from segwright_shared.geometry.grids import onto_grid
from segwright_shared.io.inputs import read_study
from segwright_shared.io.nifti import write_nifti
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.settings import Settings
from segwright_shared.workspace.paths import JOB_INPUT

blueprint = APIBlueprint("jobs", __name__, url_prefix="/v1")


class JobOptions(Options):
    format = List(String(), metadata={"description": f"Any of {', '.join(FORMATS)}."})


class Page(Schema):
    limit = Integer(load_default=1000, validate=Range(min=1))


class ChannelQuery(Schema):
    channel = Integer(load_default=0, validate=Range(min=0))


@blueprint.post("/models/<model>/jobs")
@allow("segment")
@documented(json_of(Job), body=STUDY, status=202)
@blueprint.input(JobOptions, location="query", arg_name="options", unknown="raise")
def create(model: str, options: dict[str, Any]) -> ResponseReturnValue:
    """Queue a study

    Without `format`, the job writes nifti and png, and for DICOM also seg and sr.
    """
    formats = listed(options.get("format", []))
    check_formats(formats)
    with scratch() as folder:
        check_room(_jobs())
        request = receive_request(model, options, formats, folder / "input")
        job = _jobs().create(folder / "input", request, caller().name, token=caller().id)
    audit.note(job=job.id)
    return job.model_dump(mode="json"), 202, {"Location": url_for(".show", id=job.id)}


@blueprint.get("/jobs")
@allow("segment")
@documented(json_of(Job, many=True))
@blueprint.input(Page, location="query", arg_name="page")
def index(page: dict[str, int]) -> ResponseReturnValue:
    """List jobs, newest first"""
    return [job.model_dump(mode="json") for job in _jobs().all(_only_token(), page["limit"])]


@blueprint.get("/jobs/<id>")
@allow("segment")
@documented(json_of(Job))
def show(id: str) -> ResponseReturnValue:
    """Show a job"""
    return _find(id).model_dump(mode="json")


@blueprint.post("/jobs/<id>/cancel")
@allow("segment")
@documented(json_of(Job))
def cancel(id: str) -> ResponseReturnValue:
    """Cancel a job

    One that has ended is left as it is. The answer is the job, whose status says which it was.
    """
    _jobs().cancel(_audited(id).id)
    return show(id)


@blueprint.delete("/jobs/<id>")
@allow("segment")
@documented(json_of(Job))
def delete(id: str) -> ResponseReturnValue:
    """Delete a job

    A job that has ended is deleted with its files: 204. One that has not is cancelled.
    """
    if _audited(id).finished:
        _jobs().delete(id)
        return "", 204
    return cancel(id)


@blueprint.post("/jobs/<id>/retry")
@allow("segment")
@documented(json_of(Job), status=202)
def retry(id: str) -> ResponseReturnValue:
    """Run a failed or cancelled job again"""
    _jobs().retry(_audited(id).id)
    return _find(id).model_dump(mode="json"), 202


@blueprint.get("/jobs/<id>/files/<name>")
@allow("segment")
@documented(files_of("application/octet-stream"))
def file(id: str, name: str) -> Response:
    """Download one of a job's files"""
    path = _jobs().file(_audited(id).id, name)
    audit.note(file=name)
    return download(path)


@blueprint.get("/jobs/<id>/image")
@allow("segment")
@documented(files_of("application/gzip"))
@blueprint.input(ChannelQuery, location="query", arg_name="query")
def image(id: str, query: dict[str, int]) -> Response:
    """Download a job's input as NIfTI, on the grid of its mask"""
    request = _jobs().record(_audited(id).id).request
    channels = (
        ModelRegistry(current_workspace()).get(request.model).card.method.preprocessing.channels
    )
    if query["channel"] >= len(channels):
        raise InputError(f"channel: Must be less than {len(channels)}.")
    with scratch() as folder, compute_slot():
        study = read_study(
            request.inputs_in(_jobs().folder(id) / JOB_INPUT), channels, request.series
        )
        volume = study.channels[query["channel"]]
        volume = onto_grid(volume, study.tilted) if study.tilted else volume
        write_nifti(volume, folder / "image.nii.gz")
        return download(folder / "image.nii.gz")


def check_room(jobs: JobStore) -> None:
    if len(jobs.unfinished()) >= (limit := Settings().max_queued_jobs):
        raise BusyError(f"{limit} jobs are waiting already. Try again shortly.")


def _jobs() -> JobStore:
    return JobStore(current_workspace())


def _only_token() -> str | None:
    """Whose jobs the caller may see, unless it may see everyone's."""
    return None if caller().scope == "manage" else caller().id


def _find(id: str) -> Job:
    return _jobs().get(id, _only_token())


def _audited(id: str) -> Job:
    job = _find(id)
    audit.note(job=job.id, model=job.model)
    return job
