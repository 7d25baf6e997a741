"""Searches and trainings."""

from apiflask import APIBlueprint
from flask import request, url_for
from flask.typing import ResponseReturnValue

from segwright_gateway import audit
from segwright_gateway.http.access import current_workspace
from segwright_gateway.http.bodies import read_json
from segwright_gateway.http.openapi import documented, json_of
from segwright_searcher.progress import Search
from segwright_searcher.request import SearchRequest
from segwright_searcher.store import SearchStore
from segwright_shared.errors import InputError
from segwright_shared.extras import require_trainer
from segwright_shared.settings import Settings

MAX_BATCH = 100

blueprint = APIBlueprint("searches", __name__, url_prefix="/v1")


@blueprint.post("/searches")
@documented(json_of(Search), body=json_of(SearchRequest), status=202)
def create() -> ResponseReturnValue:
    """Queue a search, or a list of them

    A list is answered with a list, and is queued whole or not at all.
    """
    if not Settings().broker_url:
        require_trainer()
    if request.get_data().lstrip().startswith(b"["):
        return [
            each.model_dump(mode="json") for each in _submit(read_json(list[SearchRequest]))
        ], 202
    [search] = _submit([read_json(SearchRequest)])
    return search.model_dump(mode="json"), 202, {"Location": url_for(".show", id=search.id)}


@blueprint.get("/searches")
@documented(json_of(Search, many=True))
def index() -> ResponseReturnValue:
    """List searches"""
    return [search.model_dump(mode="json") for search in _searches().all()]


@blueprint.get("/searches/<id>")
@documented(json_of(Search))
def show(id: str) -> ResponseReturnValue:
    """Show a search"""
    return _searches().shown(id).model_dump(mode="json")


@blueprint.delete("/searches/<id>")
@documented(json_of(Search))
def cancel(id: str) -> ResponseReturnValue:
    """Cancel a search"""
    _searches().cancel(id)
    audit.note(searches=[id])
    return show(id)


def _submit(requests: list[SearchRequest]) -> list[Search]:
    if not 1 <= len(requests) <= MAX_BATCH:
        raise InputError(f"Post from 1 to {MAX_BATCH} searches at a time, not {len(requests)}.")
    searches = _searches().submit(requests)
    audit.note(searches=[search.id for search in searches])
    return searches


def _searches() -> SearchStore:
    return SearchStore(current_workspace())
