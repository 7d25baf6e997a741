"""Deleting models, datasets and searches, unless something still needs them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from segwright_gateway import audit
from segwright_gateway.jobs.store import JobStore
from segwright_gateway.pacs.settings import PacsSettings
from segwright_searcher.spec import SearchSpec
from segwright_searcher.store import SearchStore, has_trained_weights
from segwright_shared.atomic import remove
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import InputError, SegwrightError
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.work import Work
from segwright_shared.workspace.paths import TRIALS, Workspace

LISTED = 4


def delete_model(workspace: Workspace, model: str) -> list[str]:
    """`NAME:VERSION` is that version, and `NAME` is all of them. Gives those that were deleted."""
    models = ModelRegistry(workspace)
    name, chosen = models.versions_meant(model)
    references = [f"{name}:{version}" for version in chosen]
    is_whole = chosen == models.versions(name)
    _refuse(model, _model_users(models, name, chosen, {*references, *[name] * is_whole}))
    models.delete(name, chosen)
    audit.record(workspace, "command line", "delete", model=model)
    return references


def delete_dataset(workspace: Workspace, name: str) -> None:
    """A model that was trained on it needs nothing of it."""
    users = [why for why, spec in _open_searches(workspace) if spec.request.dataset == name]
    _refuse(name, users)
    DatasetRegistry(workspace).delete(name)
    audit.record(workspace, "command line", "delete", dataset=name)


def delete_search(workspace: Workspace, id: str) -> None:
    """Its trials, report and out-of-fold masks go. Its model stays."""
    work = SearchStore(workspace).work(id)
    trials = map(Work, work.folder.glob(f"{TRIALS}/[!.]*"))
    if not work.has_ended:
        _refuse(id, [f"it is {work.state}. Stop it with `segwright searches cancel {id}`"])
    if work.has_worker or any(trial.has_worker for trial in trials):
        _refuse(id, ["it is still stopping. Try again in a moment"])
    remove(work.folder)
    audit.record(workspace, "command line", "delete", search=id)


def _model_users(
    models: ModelRegistry, name: str, versions: list[int], references: set[str]
) -> Iterator[str]:
    workspace = models.workspace
    if shipped := [version for version in versions if models.is_shipped(name, version)]:
        yield f"{name}:{shipped[0]} comes with Segwright"
    if name not in references and name in models.names() and models.current(name) in versions:
        yield f"the name {name} points at it. Promote another version first"
    if workspace.pacs_settings.exists() and any(
        _is_among(rule.model, references) for rule in PacsSettings.of(workspace).rules
    ):
        yield f"a rule in {workspace.pacs_settings.name} names it"
    for work in (jobs := JobStore(workspace)).unfinished():
        with suppress(SegwrightError):
            if jobs.record(work.folder.name).request.model in references and not work.has_ended:
                yield f"job {work.folder.name} is waiting for it"
    for why, spec in _open_searches(workspace):
        if spec.parent in references or spec.request.name == name:
            yield why


def _is_among(model: str, references: set[str]) -> bool:
    name, _, version = model.partition(":")
    return (f"{name}:{int(version)}" if version else name) in references


def _open_searches(workspace: Workspace) -> Iterator[tuple[str, SearchSpec]]:
    """Those that are running, or could go on."""
    searches = SearchStore(workspace)
    for work in map(Work, workspace.searches.glob("[0-9]*")):
        with suppress(SegwrightError, OSError):
            id, state = work.folder.name, work.state
            if not work.has_ended:
                yield f"search {id} is {state}. Let it end, or cancel it", searches.spec(id)
            elif state == "failed" and has_trained_weights(work):
                yield f"search {id} could go on with it. Delete that first", searches.spec(id)


def _refuse(what: str, users: Iterable[str]) -> None:
    if reasons := list(users):
        more = f"; and {len(reasons) - LISTED} more" * (len(reasons) > LISTED)
        raise InputError(f"{what} is in use: {'; '.join(reasons[:LISTED])}{more}.")
