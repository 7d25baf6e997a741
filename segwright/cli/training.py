"""`search`, `train` and `searches`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from segwright.cli.models import show_scores
from segwright.cli.printing import JsonFlag, show_json, show_table, size_text
from segwright_shared.models.families import DEFAULT_FAMILY, FamilyName

if TYPE_CHECKING:
    from segwright_searcher.progress import Search
    from segwright_searcher.store import SearchStore

app = typer.Typer()
searches = typer.Typer(help="List searches and trainings; report on, cancel or delete one.")


@app.command("search", help="Search for a small, accurate network; train it and publish it.")
@app.command("train", help="Train the starting network, or tune a model, and publish it.")
def search_or_train(
    context: typer.Context,
    dataset: str,
    name: Annotated[str, typer.Option(help="The name to publish the model under.")],
    budget: Annotated[
        str | None, typer.Option(help="Wall time of the whole command.  [default: 30m]")
    ] = None,
    network: Annotated[FamilyName | None, typer.Option(help=f"[default: {DEFAULT_FAMILY}]")] = None,
    preset: Annotated[
        Literal["default", "paper"], typer.Option(help="Our recipe, or the paper's.")
    ] = "default",
    config: Annotated[Path | None, typer.Option(help="Further settings, in YAML.")] = None,
    seed: int = 0,
    fold: Annotated[
        str, typer.Option(help="Which fifth of the patients to score on: 0 to 4, or all.")
    ] = "0",
    ensemble: Annotated[
        bool, typer.Option("--ensemble", help="With --fold all, publish the folds' average.")
    ] = False,
    base: Annotated[str | None, typer.Option("--from", help="Start from this model.")] = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="Train --from's model on all patients; keep its scores.")
    ] = False,
    max_latency: Annotated[
        str | None, typer.Option(help="Search for the best network within this time a case.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    from segwright.api.training import search, train
    from segwright_shared.models.registry import ModelRegistry
    from segwright_shared.workspace.paths import SEARCH_REPORT

    with _progress_bar() as watch:
        done = (search if context.info_name == "search" else train)(
            dataset,
            name,
            config=config,
            watch=watch,
            budget=budget,
            network=network,
            preset=preset,
            seed=seed,
            fold=cast(int, fold),  # The request parses it.
            ensemble=ensemble,
            base=base,
            refit=refit,
            max_latency=max_latency,
        )
    card = ModelRegistry(_searches().workspace).get(done.model or name).card
    for warning in done.warnings:
        print(f"Warning: {warning}", file=sys.stderr if json else sys.stdout)
    if json:
        return show_json(done.model_dump() | {"scores": card.scores})
    print(f"{done.model}: Dice {card.scores.dice.text(3)} on {card.scores.scored_on}.")
    if card.scores.parent:
        print(f"Its parent {card.facts['Its parent']}")
    show_scores(card)
    print(card.facts["Hardware"])
    if done.out_of_fold:
        print(f"Dice by fold: {card.facts['Dice by fold']}\nOut-of-fold masks: {done.out_of_fold}")
    print(*done.notes, sep="\n", end="\n" if done.notes else "")
    if done.iterations:
        print(f"Report: {_write_report(done, _searches().work(done.id).folder / SEARCH_REPORT)}")
    return None


app.add_typer(searches, name="searches")


@searches.callback(invoke_without_command=True)
def list_searches(context: typer.Context, json: JsonFlag = False) -> None:
    if context.invoked_subcommand:
        return
    from segwright_shared.workspace.paths import disk_bytes

    store = _searches()
    found = [(each, disk_bytes(store.workspace.searches / each.id)) for each in store.all()]
    if json:
        show_json([each.model_dump() | {"disk_bytes": size} for each, size in found])
        return
    headers = ("id", "dataset", "status", "iterations", "trials", "model", "size", "error")
    rows = (
        (
            s.id,
            s.dataset,
            s.status,
            s.iterations_done,
            s.trials_done,
            s.model,
            size_text(n),
            s.error,
        )
        for s, n in found
    )
    show_table(headers, rows)


@searches.command()
def report(id: str, out: Path = Path("report.html")) -> None:
    """Write a search's report as one HTML file."""
    print(_write_report(_searches().get(id), out))


@searches.command()
def cancel(id: str) -> None:
    """Stop a search and its trials."""
    print(_searches().cancel(id).status)


@searches.command()
def delete(id: str) -> None:
    """Delete a search that has ended, with its trials and out-of-fold masks. Its model stays."""
    from segwright.storage.deleting import delete_search

    delete_search(_searches().workspace, id)
    typer.echo(f"Deleted {id}.", err=True)


def _searches() -> SearchStore:
    from segwright_searcher.store import SearchStore
    from segwright_shared.workspace.paths import Workspace

    return SearchStore(Workspace.from_settings())


def _write_report(search: Search, path: Path) -> Path:
    from segwright_gateway.console.report import search_report
    from segwright_shared.atomic import staged

    with staged(path) as draft:
        draft.write_text(search_report(search), encoding="utf-8")
    return path


@contextmanager
def _progress_bar() -> Iterator[Callable[[Search], None]]:
    """A bar of the budget on a terminal; elsewhere, a line for each stage."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task, seen = bar.add_task("starting"), set()

        def watch(search: Search) -> None:
            spent_s = search.budget_s - search.seconds_left
            bar.update(task, description=search.stage, total=search.budget_s, completed=spent_s)
            if bar.disable and search.trials_running and search.stage not in seen:
                seen.add(search.stage)
                print(f"{spent_s:5.0f} s  {search.stage}", file=sys.stderr)

        yield watch
