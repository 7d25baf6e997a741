"""What commands print on stdout."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


def show_json(value: object) -> None:
    from pydantic_core import to_json

    print(to_json(value, indent=1, inf_nan_mode="null").decode())


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(headers), *(["-" if c is None else str(c) for c in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
