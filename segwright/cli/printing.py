"""What commands print on stdout."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


def show_json(value: object) -> None:
    from pydantic_core import to_json

    print(to_json(value, indent=1, inf_nan_mode="null").decode())


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(headers), *(["-" if c is None else str(c) for c in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())


def size_text(size_bytes: int) -> str:
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"


def warn(*messages: str) -> None:
    for message in messages:
        print(f"Warning: {message}", file=sys.stderr)


def show_result(result: dict[str, Any], folder: Path) -> None:
    """A cine's volumes by phase are shown only where nothing else was measured."""
    rows = {
        f"{name}_ml": ml
        for name, ml in result["volumes_ml"].items()
        if not (isinstance(ml, list) and result["measurements"])
    }
    rows |= {each["name"]: each["value"] for each in result["measurements"]}
    rows |= {f"{phase['name']}_phase": phase["number"] for phase in result["key_phases"]}
    expected, review = result["quality"]["expected_dice"], result["quality"]["review"]
    rows |= {"expected_dice": expected and f"{expected:.2f}", "review": "yes" if review else "no"}
    show_table(
        (result["model"] or "", str(folder)),
        [
            (name, round(value, 2 if value < 10 else 1) if isinstance(value, float) else value)
            for name, value in rows.items()
        ],
    )
    for caveat in result["caveats"]:
        print(f"Less firm: {caveat}")
