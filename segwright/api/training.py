"""Register a dataset, and search or train on it."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from os import PathLike
from pathlib import Path
from threading import Thread
from typing import Any, Literal

from pydantic import ValidationError

from segwright.processes.supervisor import local_workers
from segwright_searcher.progress import Search
from segwright_searcher.request import SearchRequest
from segwright_searcher.service import run_search
from segwright_searcher.store import SearchStore
from segwright_shared.datasets import register
from segwright_shared.datasets.dataset import Dataset
from segwright_shared.datasets.layouts.raw import RawCase
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import InputError, SegwrightError
from segwright_shared.extras import require_trainer
from segwright_shared.logs import quiet_pydicom
from segwright_shared.records import validation_message
from segwright_shared.settings import Settings
from segwright_shared.user_files import read_yaml
from segwright_shared.workspace.paths import Workspace

POLL_S = 0.2

Config = str | PathLike[str] | Mapping[str, Any] | None


@quiet_pydicom()
def add_dataset(
    name: str,
    path: str | PathLike[str] | Sequence[str | PathLike[str]],
    labels: str | PathLike[str] | None = None,
    *,
    on_paired: Callable[[Sequence[RawCase]], None] | None = None,
) -> Dataset:
    """Check the labelled scans at `path`, and keep a copy of them under `name`.

    Several paths, such as one for each centre, make one dataset.
    `labels` is a YAML file that names the labels, and sets their kinds and sides. The result's
    `warnings` point out labels that are rare, or missing from some cases. Where no file says which
    mask goes with which images, `on_paired` is given the cases, with their `images` and `masks`.
    """
    datasets = DatasetRegistry(Workspace.from_settings())
    paths = [Path(path)] if isinstance(path, str | PathLike) else [Path(each) for each in path]
    if not paths:
        raise InputError("Give at least one folder of labelled scans.")
    return register.add_dataset(
        datasets, name, *paths, labels_file=Path(labels) if labels else None, on_paired=on_paired
    )


def search(
    dataset: str,
    name: str,
    *,
    budget: str | float | None = None,
    network: str | None = None,
    preset: Literal["default", "paper"] = "default",
    config: Config = None,
    seed: int = 0,
    fold: int | Literal["all"] = 0,
    ensemble: bool = False,
    base: str | None = None,
    refit: bool = False,
    max_latency: str | float | None = None,
    watch: Callable[[Search], None] | None = None,
) -> Search:
    """Search for a small, accurate network, train it, and publish it.

    The same call resumes a search that was interrupted.

    Args:
        dataset: The name of a registered dataset.
        name: The name to publish the model under.
        budget: Wall time, in seconds or as text such as "1h30m". By default it is 30 minutes, or
            has no limit under the paper's preset.
        network: The family of networks, by default "dense".
        preset: Our recipe and search, or the paper's.
        config: Further settings, as a mapping or the path of a YAML file.
        seed: Seeds the weights, the batches and the perturbations.
        fold: Which fifth of the patients to score on, from 0 to 4; or "all" to cross-validate.
        ensemble: With all folds, publish the average of their networks.
        base: A model to start from, as the command's `--from`.
        refit: Only `train` can refit; here True is refused.
        max_latency: Look for the most accurate network that takes at most this long a case.
        watch: Called with the progress, several times a second.

    Returns:
        The finished search. Its `model` is the version that was published.
    """
    request = _request(
        dataset=dataset, name=name, budget=budget, network=network, preset=preset, config=config,
        seed=seed, fold=fold, ensemble=ensemble, parent=base, refit=refit, max_latency=max_latency,
    )  # fmt: skip
    return _run(request, watch)


def train(
    dataset: str,
    name: str,
    *,
    budget: str | float | None = None,
    network: str | None = None,
    preset: Literal["default", "paper"] = "default",
    config: Config = None,
    seed: int = 0,
    fold: int | Literal["all"] = 0,
    ensemble: bool = False,
    base: str | None = None,
    refit: bool = False,
    max_latency: str | float | None = None,
    watch: Callable[[Search], None] | None = None,
) -> Search:
    """Train the starting network, or fine-tune the model `base`, and publish it.

    The parameters and the result are those of `search`, but for these two.

    Args:
        refit: Train `base` on every patient of the dataset that it was scored on.
        max_latency: Only `search` can aim for a latency; here a value is refused.
    """
    request = _request(
        dataset=dataset, name=name, budget=budget, network=network, preset=preset, config=config,
        seed=seed, fold=fold, ensemble=ensemble, parent=base, refit=refit, max_latency=max_latency,
        search=False,
    )  # fmt: skip
    return _run(request, watch)


def _request(config: Config, **fields: object) -> SearchRequest:
    settings = read_yaml(Path(config)) if isinstance(config, str | PathLike) else config
    try:
        return SearchRequest.model_validate(fields | {"config": settings or {}})
    except ValidationError as error:
        raise InputError(f"{validation_message(error)}.") from None


def _run(request: SearchRequest, watch: Callable[[Search], None] | None) -> Search:
    if not Settings().broker_url:
        require_trainer()
    searches = SearchStore(Workspace.from_settings())
    id = (searches.interrupted(request) or searches.submit([request])[0]).id
    with local_workers():
        running = _run_in_background(searches, id)
        while (state := searches.get(id)).status in ("queued", "running"):
            if watch:
                watch(state)
            time.sleep(POLL_S)
            if running.done():  # Another process has the search, or had it and died.
                running.result()
                running = _run_in_background(searches, id)
    if state.status != "done":
        raise SegwrightError(state.error or "The search was cancelled.")
    return state


def _run_in_background(searches: SearchStore, id: str) -> Future[None]:
    """In a daemon thread, which an executor's is not: Ctrl-C must end the command at once."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            future.set_result(run_search(searches, id))  # type: ignore[func-returns-value]
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future
