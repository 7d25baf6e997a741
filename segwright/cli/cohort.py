"""`segment --each`."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from segwright.cli.printing import show_json, warn
from segwright.cohort.running import segment_each
from segwright.cohort.summary import PAGE, TABLE, Cohort
from segwright_shared.errors import InputError, SegwrightError

LISTED = 8
LINES = 20


def run_cohort(
    inputs: list[str], out: Path, server: str | None, options: dict[str, Any], json: bool
) -> None:
    given = {name: value for name, value in options.items() if value is not None}
    with _progress_bar() as watch:
        cohort = segment_each(inputs, out=out, server=server, watch=watch, **given)
    studies = cohort.studies
    if cohort.left_out:
        warn(f"Taken for masks or other files, and not segmented: {_some(cohort.left_out)}.")
    if cohort.others:
        warn(f"{out} also holds results that are not in {TABLE}: {_some(cohort.others)}.")
    counts = Counter(each.status for each in studies.values())
    if json:
        show_json({name: each.result for name, each in studies.items() if each.result})
    else:
        doubted = [name for name, each in studies.items() if each.review]
        before = f", {cohort.resumed} of them in an earlier run" * bool(cohort.resumed)
        print(f"{cohort.model} has done {counts['done']} of {len(studies)} studies{before}.")
        print(f"To review: {_some(doubted) or 'none'}.")
        print(f"Table: {out / TABLE}\nThumbnails: {out / PAGE}")
    if faults := [f"{name}: {each.error}" for name, each in studies.items() if each.error]:
        heading = " and ".join(
            f"{counts[status]} of {len(studies)} {status}" for status in counts if status != "done"
        )
        kind = SegwrightError if counts["failed"] else InputError
        raise kind("\n  ".join([f"{heading}:", *faults]))


def _some(items: Sequence[object]) -> str:
    more = f" and {len(items) - LISTED} more" * (len(items) > LISTED)
    return ", ".join(map(str, items[:LISTED])) + more


@contextmanager
def _progress_bar() -> Iterator[Callable[[Cohort], None]]:
    """A bar on a terminal; elsewhere, a line now and then."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)

        def watch(cohort: Cohort) -> None:
            total = len(cohort.studies)
            bar.update(task, total=total, completed=total - cohort.waiting)
            if bar.disable and cohort.waiting % -(-total // LINES) == 0:
                print(f"{total - cohort.waiting}/{total} studies", file=sys.stderr)

        yield watch
