"""Turn a request into a plan, refusing it before anything is stored if it cannot work."""

import shlex
from typing import Any

from pydantic import ValidationError

from segwright_shared import papers, planning
from segwright_shared.card import Method, Refinement
from segwright_shared.datasets import Dataset, Datasets
from segwright_shared.datasets.patients import split
from segwright_shared.errors import InputError
from segwright_shared.models import WEIGHTS, Models, PublishedModel
from segwright_shared.options import Config, SearchRequest
from segwright_shared.recipe import Plan, Recipe
from segwright_shared.records import Record, explain
from segwright_shared.workspace import Workspace, checked_name

FINE_TUNING_RATE = 0.5


class Order(Record):
    """`base` is the version that `--from` named, and `weights` its path in the workspace."""

    request: SearchRequest
    plan: Plan
    steps_per_epoch: int
    base: str | None = None
    weights: str | None = None

    @property
    def command(self) -> str:
        request = self.request
        words = ["segwright", "search" if request.search else "train", request.dataset]
        options = request.model_dump(
            by_alias=True, exclude_defaults=True, exclude={"dataset", "search", "config"}
        )
        for name, value in options.items():
            words.append("--" + name.replace("_", "-"))
            if isinstance(value, float):
                words.append(f"{value:g}s" if value % 60 else f"{value / 60:g}m")
            elif value is not True:
                words.append(str(value))
        command = shlex.join(words)
        if request.config != Config():
            config = shlex.quote(request.config.model_dump_json(exclude_defaults=True))
            command += f" --config <(echo {config})"
        return command


def order_for(request: SearchRequest, workspace: Workspace) -> Order:
    checked_name(request.name)
    dataset = Datasets(workspace).get(request.dataset)
    slices = sum(case.shape[0] for case in split(dataset, request.fold).training)
    base = Models(workspace).get(request.base) if request.base else None
    _check_options(request, dataset, base)
    return Order(
        request=request,
        plan=_plan(request, dataset, base, slices),
        steps_per_epoch=papers.steps_per_epoch(slices),
        base=base.card.reference if base else None,
        weights=str((base.folder / WEIGHTS).relative_to(workspace.root)) if base else None,
    )


def _plan(
    request: SearchRequest, dataset: Dataset, base: PublishedModel | None, slices: int
) -> Plan:
    architecture = request.config.architecture
    mdgru = (architecture.kind if architecture else request.network) == "mdgru"
    if base:
        method = base.card.method.but(refinement=Refinement(), labels=dataset.labels)
        recipe = planning.recipe_for(dataset, method)
        recipe = recipe.but(learning_rate=recipe.learning_rate * FINE_TUNING_RATE)
    elif request.preset == "paper":
        plan = (
            papers.paper_mdgru_plan(dataset) if mdgru else papers.paper_dense_plan(dataset, slices)
        )
        method = plan.method.but(architecture=architecture or plan.method.architecture)
        recipe = plan.recipe
    else:
        method = (planning.mdgru_method if mdgru else planning.dense_method)(dataset)
        method = method.but(architecture=architecture or method.architecture)
        recipe = planning.recipe_for(dataset, method)
    return Plan(method=method, recipe=_changed(recipe, request.config.recipe, method))


def _changed(recipe: Recipe, changes: dict[str, Any], method: Method) -> Recipe:
    fields = recipe.model_dump() | changes
    if isinstance(varied := changes.get("augmentation"), dict):
        fields["augmentation"] = recipe.augmentation.model_dump() | varied
    try:
        recipe = Recipe.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"In the config's recipe, {explain(error)}.") from None
    multiple = method.architecture.multiple
    for shape in recipe.sample_shapes:
        if any(size < 1 or size % step for size, step in zip(shape, multiple, strict=True)):
            raise InputError(f"This network needs sample shapes in multiples of {multiple}.")
    return recipe


def _check_options(request: SearchRequest, dataset: Dataset, base: PublishedModel | None) -> None:
    given = request.config.architecture
    if given and request.network not in (None, given.kind):
        raise InputError(f"The config's architecture is not of the kind {request.network}.")
    if request.refit and (base is None or request.search):
        raise InputError("Refit a scored model with `train DATASET --from MODEL --refit`.")
    if request.max_latency and (request.preset == "paper" or not request.search):
        raise InputError("--max-latency guides the default search, and nothing else.")
    if base is None:
        return
    card = base.card
    if (
        given
        or request.preset == "paper"
        or request.network not in (None, card.method.architecture.kind)
    ):
        raise InputError(f"{card.reference} decides the network, so it cannot be chosen as well.")
    theirs, ours = (
        [(x.value, x.name) for x in labels] for labels in (card.method.labels, dataset.labels)
    )
    if [value for value, _ in theirs] != [value for value, _ in ours]:
        raise InputError(f"{card.reference} has the labels {theirs}, but the dataset has {ours}.")
    theirs_seen, ours_seen = card.method.preprocessing.channels, dataset.channels
    if [c.modality == "CT" for c in theirs_seen] != [c.modality == "CT" for c in ours_seen]:
        raise InputError(
            f"{card.reference} takes {[c.name for c in theirs_seen]}, "
            f"but the dataset has {[c.name for c in ours_seen]}."
        )
    if request.refit and card.training.dataset_digest != dataset.digest:
        raise InputError(
            f"{card.reference} was scored on another dataset, so a refit on {dataset.name} would "
            "have no scores. Train once without --refit first."
        )
