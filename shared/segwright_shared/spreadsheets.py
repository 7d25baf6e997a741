"""Tables as CSV files, in which a user's text never becomes a formula."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from segwright_shared.atomic import staged

FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")


def write_csv(rows: Sequence[Mapping[str, object]], path: Path) -> None:
    """Columns come in the order that they first appear. A missing value is an empty cell."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    with (
        staged(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        table: list[Sequence[object]] = [
            columns,
            *([row.get(name) for name in columns] for row in rows),
        ]
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in table)


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
