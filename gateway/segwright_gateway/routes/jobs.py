"""Segmenting in the background."""

from codecs import BOM_UTF8
from typing import Any, get_args

from apiflask import APIBlueprint, Schema
from apiflask.fields import Integer, List, String
from apiflask.validators import OneOf, Range
from flask import Response, url_for
from flask.typing import ResponseReturnValue

from segwright_gateway import audit
from segwright_gateway.http.access import allow, caller, current_workspace
from segwright_gateway.http.admission import BusyError, compute_slot
from segwright_gateway.http.bodies import read_json
from segwright_gateway.http.openapi import STUDY, documented, files_of, json_of
from segwright_gateway.http.uploads import scratch
from segwright_gateway.jobs.cohort import cohort_row
from segwright_gateway.jobs.listing import REVIEW_FILTERS, Listing, Order
from segwright_gateway.jobs.series import SeriesChoice, series_choices
from segwright_gateway.jobs.store import Job, JobStore
from segwright_gateway.routes.receiving import Options, listed, receive_request
from segwright_gateway.routes.segment import download, zipped
from segwright_inference.outputs.formats import FORMATS, check_formats
from segwright_shared.errors import InputError, NotFoundError
from segwright_shared.geometry.grids import onto_grid
from segwright_shared.io.nifti import write_nifti
from segwright_shared.queue.work import State
from segwright_shared.records import FrozenRecord
from segwright_shared.settings import Settings
from segwright_shared.spreadsheets import write_csv

blueprint = APIBlueprint("jobs", __name__, url_prefix="/v1")


class JobOptions(Options):
    format = List(String(), metadata={"description": f"Any of {', '.join(FORMATS)}."})
    label = String(metadata={"description": "By default, the file's name or the study's."})


class Filters(Schema):
    search = String(metadata={"description": "Words of the label, description, id or owner."})
    status = String(validate=OneOf(get_args(State)))
    review = String(validate=OneOf(REVIEW_FILTERS))
    model = String()
    sort = String(validate=OneOf(get_args(Order)))


class Page(Filters):
    limit = Integer(load_default=1000, validate=Range(min=1))


class RetryOptions(Schema):
    series = List(String(), metadata={"description": "Series numbers or UIDs to use this time."})


class Renaming(FrozenRecord):
    label: str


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
        request, label = receive_request(model, options, formats, files := folder / "input")
        label = options.get("label") or label
        job = _jobs().create(files, request, caller().name, token=caller().id, label=label)
    audit.note(job=job.id)
    return job.model_dump(mode="json"), 202, {"Location": url_for(".show", id=job.id)}


@blueprint.get("/jobs")
@allow("segment")
@documented(json_of(Job, many=True))
@blueprint.input(Page, location="query", arg_name="page")
def index(page: dict[str, Any]) -> ResponseReturnValue:
    """List jobs, newest or most doubtful first"""
    return [job.model_dump(mode="json") for job in Listing(**page).jobs(_jobs(), _only_token())]


@blueprint.get("/jobs.csv")
@allow("segment")
@documented(files_of("text/csv"))
@blueprint.input(Filters, location="query", arg_name="filters")
def table(filters: dict[str, Any]) -> Response:
    """Download the list as a table, with a column for each measurement"""
    jobs = Listing(**filters).jobs(_jobs(), _only_token())
    audit.note(rows=len(jobs))
    with scratch() as folder:
        write_csv([cohort_row(job) for job in jobs], path := folder / "jobs.csv")
        # Without the mark, Excel garbles names that are not ASCII.
        path.write_bytes(BOM_UTF8 + path.read_bytes())
        return download(path)


@blueprint.get("/jobs/<id>")
@allow("segment")
@documented(json_of(Job))
def show(id: str) -> ResponseReturnValue:
    """Show a job"""
    return find_job(id).model_dump(mode="json")


@blueprint.patch("/jobs/<id>")
@allow("segment")
@documented(json_of(Job), body=json_of(Renaming))
def rename(id: str) -> ResponseReturnValue:
    """Change a job's label"""
    _jobs().rename(audited_job(id).id, read_json(Renaming).label)
    return show(id)


@blueprint.post("/jobs/<id>/cancel")
@allow("segment")
@documented(json_of(Job))
def cancel(id: str) -> ResponseReturnValue:
    """Cancel a job

    One that has ended is left as it is. The answer is the job, whose status says which it was.
    """
    _jobs().cancel(audited_job(id).id)
    return show(id)


@blueprint.delete("/jobs/<id>")
@allow("segment")
@documented(json_of(Job))
def delete(id: str) -> ResponseReturnValue:
    """Delete a job

    A job that has ended is deleted with its files: 204. One that has not is cancelled.
    """
    if audited_job(id).finished:
        _jobs().delete(id)
        return "", 204
    return cancel(id)


@blueprint.post("/jobs/<id>/retry")
@allow("segment")
@documented(json_of(Job), status=202)
@blueprint.input(RetryOptions, location="query", arg_name="options")
def retry(id: str, options: dict[str, Any]) -> ResponseReturnValue:
    """Run a failed or cancelled job again"""
    _jobs().retry(audited_job(id).id, listed(options.get("series", [])))
    return find_job(id).model_dump(mode="json"), 202


@blueprint.get("/jobs/<id>/files/<name>")
@allow("segment")
@documented(files_of("application/octet-stream"))
def file(id: str, name: str) -> Response:
    """Download one of a job's files"""
    path = _jobs().file(audited_job(id).id, name)
    audit.note(file=name)
    return download(path)


@blueprint.get("/jobs/<id>/zip")
@allow("segment")
@documented(files_of("application/zip"))
def all_files(id: str) -> Response:
    """Download all of a job's files"""
    if not (job := audited_job(id)).files:
        raise NotFoundError(f"The job has no files. It is {job.status}.")
    with scratch() as folder:
        return download(zipped(_jobs().paths(job), folder))


@blueprint.get("/jobs/<id>/series")
@allow("segment")
@documented(json_of(SeriesChoice, many=True))
def series(id: str) -> ResponseReturnValue:
    """List the DICOM series that a job was sent"""
    inputs = _jobs().inputs(audited_job(id).id)
    with scratch(), compute_slot():
        return [choice.model_dump() for choice in series_choices(inputs)]


@blueprint.get("/jobs/<id>/image")
@allow("segment")
@documented(files_of("application/gzip"))
@blueprint.input(ChannelQuery, location="query", arg_name="query")
def image(id: str, query: dict[str, int]) -> Response:
    """Download a job's input as NIfTI, on the grid of its mask"""
    channels = _jobs().card(audited_job(id).id).method.preprocessing.channels
    if query["channel"] >= len(channels):
        raise InputError(f"channel: Must be less than {len(channels)}.")
    with scratch() as folder, compute_slot():
        study = _jobs().study(id)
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


def find_job(id: str) -> Job:
    return _jobs().get(id, _only_token())


def audited_job(id: str) -> Job:
    job = find_job(id)
    audit.note(job=job.id, model=job.model)
    return job
