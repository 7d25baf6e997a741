"""Register a dataset, and search or train on it."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from os import PathLike
from pathlib import Path
from threading import Thread
from typing import Any

import yaml
from pydantic import ValidationError

from segwright.processes import local_workers
from segwright_searcher.service import conduct
from segwright_searcher.store import Searches
from segwright_shared.datasets import Dataset, Datasets, register
from segwright_shared.errors import InputError, SegwrightError
from segwright_shared.extras import require_trainer
from segwright_shared.options import SearchRequest
from segwright_shared.records import explain
from segwright_shared.searches import Search
from segwright_shared.settings import Settings
from segwright_shared.workspace import Workspace

POLL_S = 0.2


def add_dataset(name: str, path: str | PathLike[str]) -> Dataset:
    """Check the labelled scans at `path`, and keep a copy of them under `name`."""
    return register.add_dataset(Datasets(Workspace.from_settings()), name, Path(path))


def train(dataset: str, name: str, **options: Any) -> Search:
    """Train the starting network and publish it as `name`. The options are those of `search`."""
    return search(dataset, name, search=False, **options)


def search(
    dataset: str,
    name: str,
    *,
    config: str | PathLike[str] | Mapping[str, Any] | None = None,
    watch: Callable[[Search], None] = lambda _: None,
    **options: Any,
) -> Search:
    """Search for a network and publish it as `name`; the result's `model` says which version.

    The options are the command's, with `base` for `--from`. `watch` is called with the progress.
    The same call resumes a search that was interrupted.
    """
    settings = _read_config(Path(config)) if isinstance(config, str | PathLike) else config
    try:
        fields = {"dataset": dataset, "name": name, "config": settings or {}, **options}
        request = SearchRequest.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{explain(error)}.") from None
    if not Settings().broker_url:
        require_trainer()
    searches = Searches(Workspace.from_settings())
    id = (searches.interrupted(request) or searches.submit([request])[0]).id
    with local_workers():
        conductor = _conducting(searches, id)
        while (state := searches.get(id)).status in ("queued", "running"):
            watch(state)
            time.sleep(POLL_S)
            if conductor.done():  # Another process has the search, or had it and died.
                conductor.result()
                conductor = _conducting(searches, id)
    if state.status != "done":
        raise SegwrightError(state.error or "The search was cancelled.")
    return state


def _conducting(searches: Searches, id: str) -> Future[None]:
    """In a daemon thread, which an executor's is not: Ctrl-C must end the command at once."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            future.set_result(conduct(searches, id))  # type: ignore[func-returns-value]
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def _read_config(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML or JSON: {error}") from None
