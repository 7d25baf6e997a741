"""The plan for fine-tuning a model, once it is clear that the dataset means what the model does."""

from segwright_searcher.planning.planner import planner_for
from segwright_shared.channels import Channel
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.errors import InputError
from segwright_shared.models.card import ModelCard
from segwright_shared.models.inference_config import Postprocessing
from segwright_shared.training.recipe import Augmentation, Plan, Recipe, Rehearsal

CONTINUED_RATE = 0.5
REHEARSED_RATE = 0.15
PARENT_AS_PATIENTS, DISTRUST = 18, 1.5
"""The parent's answers weigh as much as the labels of so many patients, and far more than a few."""
LEAST_WEIGHT = 0.5
STEPS_PER_PATIENT = 100


def fine_tuning_plan(parent: ModelCard, dataset: Dataset) -> Plan:
    _check_labels(parent, dataset)
    preprocessing = parent.method.preprocessing.replace(channels=_channels(parent, dataset))
    config = parent.method.replace(
        labels=dataset.labels, preprocessing=preprocessing, refinement=Postprocessing()
    )
    if (mirror := parent.training.mirror) and not mirror[2]:  # A few cases may not show a side.
        dataset = dataset.replace(mirror_axes=(False, False, False))
    recipe = planner_for(config.architecture.kind).recipe(dataset, config)
    has_its_data = set(parent.training.seen) <= {case.digest for case in dataset.cases}
    if has_its_data or preprocessing != parent.method.preprocessing:  # There is nothing to forget.
        recipe = recipe.replace(learning_rate=recipe.learning_rate * CONTINUED_RATE)
    else:
        recipe = _with_rehearsal(recipe, len(dataset.patients))
    return Plan(method=config, recipe=recipe)


def _with_rehearsal(recipe: Recipe, patients: int) -> Recipe:
    """The labels are learnt on samples like the site's own, and the parent's answers on others."""
    usual = recipe.augmentation
    rehearsal = Rehearsal(
        weight=max((PARENT_AS_PATIENTS / patients) ** DISTRUST, LEAST_WEIGHT),
        augmentation=usual.replace(share=1, scale=(0.7, 1.4)),
        most_steps=STEPS_PER_PATIENT * patients,
    )
    slight = Augmentation(
        share=usual.share,
        rotation_degrees=15,
        scale=(0.9, 1.1),
        mirror=(False, False, usual.mirror[2]),
    )
    rate = recipe.learning_rate * REHEARSED_RATE
    return recipe.replace(learning_rate=rate, augmentation=slight, rehearsal=rehearsal)


def _check_labels(parent: ModelCard, dataset: Dataset) -> None:
    """A label may have another name, but not that of another of the parent's labels."""
    theirs, ours = (
        {x.value: x.structure or x.name.casefold() for x in labels}
        for labels in (parent.method.labels, dataset.labels)
    )
    is_moved = any(
        name != theirs.get(value) and name in theirs.values() for value, name in ours.items()
    )
    if list(theirs) != list(ours) or is_moved:
        remedy = (
            " If its masks carry names, add it again with a --labels file that holds: "
            f"labels: {theirs}"
        ) * (set(theirs.values()) == set(ours.values()))
        raise InputError(
            f"{parent.reference} has the labels {theirs}, but the dataset has {ours}.{remedy}"
        )


def _channels(parent: ModelCard, dataset: Dataset) -> list[Channel]:
    """Where the dataset says that a channel shows something else, the new card says so too."""
    theirs, ours = parent.method.preprocessing.channels, dataset.channels
    shown = [channel.shows for channel in theirs]
    is_alike = [c.modality == "CT" for c in theirs] == [c.modality == "CT" for c in ours]
    if not is_alike or any(
        b.shows in set(shown) - {a.shows} for a, b in zip(theirs, ours, strict=True)
    ):
        raise InputError(
            f"{parent.reference} takes {[c.name for c in theirs]}, "
            f"but the dataset has {[c.name for c in ours]}."
        )
    return [a if b.shows in (a.shows, "MR", "") else b for a, b in zip(theirs, ours, strict=True)]
