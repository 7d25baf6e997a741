"""Resolve a request to a plan, refusing it before anything is stored if it cannot work."""

import shlex
from typing import Any

from pydantic import ValidationError

from segwright_searcher.planning.dense import steps_per_epoch
from segwright_searcher.planning.fine_tuning import fine_tuning_plan
from segwright_searcher.planning.planner import planner_for
from segwright_searcher.request import ConfigFile, SearchRequest
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.datasets.splits import split
from segwright_shared.errors import InputError
from segwright_shared.models.families import DEFAULT_FAMILY
from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.registry import ModelRegistry, PublishedModel
from segwright_shared.records import StoredRecord, validation_message
from segwright_shared.training.recipe import Plan, Recipe
from segwright_shared.workspace.paths import WEIGHTS, Workspace, checked_name


class SearchSpec(StoredRecord):
    """A request with the plan that it was resolved to.

    `parent` is the version that `--from` named, and `initial_weights` its path in the workspace.
    """

    request: SearchRequest
    plan: Plan
    steps_per_epoch: int
    parent: str | None = None
    initial_weights: str | None = None
    stratified: bool = True

    @property
    def command(self) -> str:
        request = self.request
        words = ["segwright", "search" if request.search else "train", request.dataset]
        options = request.model_dump(
            by_alias=True, exclude_defaults=True, exclude={"dataset", "search", "promote", "config"}
        )
        for name, value in options.items():
            words.append("--" + name.replace("_", "-"))
            if isinstance(value, float):
                words.append(f"{value:g}s" if value % 60 else f"{value / 60:g}m")
            elif value is not True:
                words.append(str(value))
        command = shlex.join(words)
        if request.config != ConfigFile():
            config = shlex.quote(request.config.model_dump_json(exclude_defaults=True))
            command += f" --config <(echo {config})"
        return command


def spec_for(request: SearchRequest, workspace: Workspace) -> SearchSpec:
    checked_name(request.name)
    dataset = DatasetRegistry(workspace).get(request.dataset)
    slices = sum(case.shape[0] for case in split(dataset, request.first_fold).training)
    parent = ModelRegistry(workspace).get(request.parent) if request.parent else None
    _check_options(request, dataset, parent)
    plan = _plan(request, dataset, parent, slices)
    if parent and not (parent.folder / WEIGHTS).exists():
        raise InputError(f"{request.parent} has no weights to train from. Import it from a zip.")
    return SearchSpec(
        request=request,
        plan=plan,
        steps_per_epoch=steps_per_epoch(slices),
        parent=parent.card.reference if parent else None,
        initial_weights=workspace.relative(parent.folder / WEIGHTS) if parent else None,
    )


def _plan(
    request: SearchRequest, dataset: Dataset, parent: PublishedModel | None, slices: int
) -> Plan:
    architecture = request.config.architecture
    if parent:
        plan = fine_tuning_plan(parent.card, dataset)
        config, recipe = plan.method, plan.recipe
    else:
        planner = planner_for(
            architecture.kind if architecture else request.network or DEFAULT_FAMILY
        )
        paper = planner.paper_plan(dataset, slices) if request.preset == "paper" else None
        config = paper.method if paper else planner.config(dataset)
        config = config.replace(architecture=architecture or config.architecture)
        if spacing_mm := request.config.spacing_mm:
            preprocessing = config.preprocessing.replace(spacing_mm=spacing_mm)
            config = config.replace(preprocessing=preprocessing)
        recipe = paper.recipe if paper else planner.recipe(dataset, config)
    return Plan(method=config, recipe=_changed(recipe, request.config.recipe, config))


def _changed(recipe: Recipe, changes: dict[str, Any], config: InferenceConfig) -> Recipe:
    fields = recipe.model_dump() | changes
    if isinstance(varied := changes.get("augmentation"), dict):
        fields["augmentation"] = recipe.augmentation.model_dump() | varied
    try:
        recipe = Recipe.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"In the config's recipe, {validation_message(error)}.") from None
    if recipe.augmentation.head and not (config.preprocessing.by_tissue and config.lesion_labels):
        raise InputError("The config's augmentation.head is for scattered lesions in a FLAIR.")
    multiple = config.architecture.multiple
    for shape in recipe.sample_shapes:
        if any(size < 1 or size % step for size, step in zip(shape, multiple, strict=True)):
            raise InputError(f"This network needs sample shapes in multiples of {multiple}.")
    return recipe


def _check_options(request: SearchRequest, dataset: Dataset, parent: PublishedModel | None) -> None:
    given = request.config.architecture
    if given and request.network not in (None, given.kind):
        raise InputError(f"The config's architecture is not of the kind {request.network}.")
    if request.refit and (parent is None or request.search):
        raise InputError("Refit a scored model with `train DATASET --from MODEL --refit`.")
    if request.ensemble and request.fold != "all":
        raise InputError("An ensemble averages the networks of all folds. Add --fold all.")
    if request.refit and request.fold == "all":
        raise InputError("A refit trains on every patient, so it has no folds.")
    if request.max_latency and (request.preset == "paper" or not request.search):
        raise InputError("--max-latency guides the default search, and nothing else.")
    if parent is None:
        return
    card = parent.card
    if (
        given
        or request.config.spacing_mm
        or request.preset == "paper"
        or request.network not in (None, card.method.architecture.kind)
    ):
        raise InputError(f"{card.reference} decides the network, so it cannot be chosen as well.")
    if request.refit and card.training.dataset_digest != dataset.digest:
        raise InputError(
            f"{card.reference} was scored on another dataset, so a refit on {dataset.name} would "
            "have no scores. Train once without --refit first."
        )
