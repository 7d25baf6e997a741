"""Model cards, versions, and where a name points."""

import logging

from apiflask import APIBlueprint
from flask import Response, send_from_directory
from flask.typing import ResponseReturnValue

from segwright_gateway import audit
from segwright_gateway.http.access import allow, current_workspace
from segwright_gateway.http.bodies import read_json
from segwright_gateway.http.openapi import documented, files_of, json_of
from segwright_shared.models.card import ModelCard
from segwright_shared.models.registry import ModelRegistry, PublishedModel
from segwright_shared.records import FrozenRecord
from segwright_shared.workspace.paths import WORST_CASES

blueprint = APIBlueprint("models", __name__, url_prefix="/v1/models")
log = logging.getLogger(__name__)


class Versions(FrozenRecord):
    """`pictures` counts each version's pictures of its worst cases."""

    current: int
    versions: list[ModelCard]
    pictures: dict[int, int]


class Promotion(FrozenRecord):
    version: int


@blueprint.get("")
@allow("segment")
@documented(json_of(ModelCard, many=True))
def index() -> ResponseReturnValue:
    """List each model's current card"""
    cards, faults = _models().current_cards()
    for fault in faults.values():
        log.warning(fault)
    return [card.model_dump(mode="json") for card in cards]


@blueprint.get("/<model>")
@allow("segment")
@documented(json_of(ModelCard))
def show(model: str) -> ResponseReturnValue:
    """Show the card of NAME or NAME:VERSION"""
    return _models().get(model).card.model_dump(mode="json")


@blueprint.get("/<name>/versions")
@allow("segment")
@documented(json_of(Versions))
def versions(name: str) -> ResponseReturnValue:
    """List a model's versions"""
    current, found = _models().current(name), _models().history(name)
    return Versions(
        current=current,
        versions=[model.card for model in found],
        pictures={each.card.version: _pictures(each) for each in found},
    ).model_dump(mode="json")


@blueprint.post("/<name>/promote")
@documented(json_of(ModelCard), body=json_of(Promotion))
def promote(name: str) -> ResponseReturnValue:
    """Point a name at a version

    An earlier version is a rollback. Requests under way finish with the version they began with.
    """
    version = read_json(Promotion).version
    _models().promote(name, version)
    audit.note(model=f"{name}:{version}")
    return show(f"{name}:{version}")


@blueprint.get("/<model>/cases/<int:rank>.png")
@documented(files_of("image/png"))
def case(model: str, rank: int) -> Response:
    """Show one of a version's worst cases, the worst being 0"""
    return send_from_directory(_models().get(model).folder / WORST_CASES, f"{rank}.png")


def _pictures(model: PublishedModel) -> int:
    """By the highest rank, so that a lost picture hides no other."""
    stems = (path.stem for path in model.folder.glob(f"{WORST_CASES}/*.png"))
    return max((int(stem) + 1 for stem in stems if stem.isdecimal()), default=0)


def _models() -> ModelRegistry:
    return ModelRegistry(current_workspace())
