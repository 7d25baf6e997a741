"""An evaluation as CSV tables, Bland-Altman plots and JSON."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from jinja2 import Environment, PackageLoader

from segwright.evaluation.tables import MEAN, Row, label_name
from segwright_shared.atomic import staged
from segwright_shared.errors import InputError
from segwright_shared.spreadsheets import write_csv

TABLES = "statistics", "agreement", "measurements", "comparison"
PLOT = "bland-altman-{}.svg"
ACROSS_PX, UP_PX = (70, 470), (330, 40)
UNITS = {"ml": "ml", "percent": "%", "g": "g"}


def write_report(report: dict[str, Any], folder: Path) -> None:
    """The tables and plots of an earlier evaluation go."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError, NotADirectoryError, PermissionError:
        raise InputError(f"{folder} is not a folder that can be written to.") from None
    for earlier in (*folder.glob(PLOT.format("*")), *(folder / f"{x}.csv" for x in TABLES)):
        earlier.unlink(missing_ok=True)
    write_csv(list(_case_rows(report)), folder / "cases.csv")
    for table in filter(report.get, TABLES):
        write_csv(report[table], folder / f"{table}.csv")
    template = Environment(loader=PackageLoader("segwright"), autoescape=True).get_template(
        "bland_altman.svg"
    )
    for number, row in enumerate(report["agreement"], 1):
        name = re.sub(r"[^\w-]+", "_", row["measurement"], flags=re.ASCII)[:80]
        is_taken = (folder / PLOT.format(name)).exists()
        plot = template.render(_plot(row, report["measurements"]))
        _write(plot, folder / PLOT.format(f"{name}-{number}" if is_taken else name))
    _write(json.dumps(report, indent=1), folder / "evaluation.json")


def _case_rows(report: dict[str, Any]) -> Iterator[Row]:
    """One for each label of each case, and one for its mean."""
    for case, scores in report["cases"].items():
        for key, own in scores.get("labels", {}).items():
            yield {"case": case, "label": label_name(key, report["names"]), **own}
        yield {"case": case, "label": MEAN} | {x: scores[x] for x in scores if x != "labels"}
    for case, reason in report["not_scored"].items():
        yield {"case": case, "not_scored": reason}


class Axis(NamedTuple):
    """It runs from its first tick to its last, over `span_px`."""

    ticks: list[float]
    span_px: tuple[int, int]

    @classmethod
    def around(cls, values: Sequence[float], span_px: tuple[int, int]) -> Self:
        margin = 0.04 * ((max(values) - min(values)) or max(map(abs, values)) or 1)
        low, high = min(values) - margin, max(values) + margin
        power = 10 ** math.floor(math.log10((high - low) / 6))
        step = next(n * power for n in (1, 2, 5, 10) if n * power >= (high - low) / 7)
        numbers = range(math.floor(low / step), math.ceil(high / step) + 1)
        return cls([number * step for number in numbers], span_px)

    def px(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.span_px[0] + share * (self.span_px[1] - self.span_px[0]), 1)


def _plot(row: Row, measured: Sequence[Row]) -> dict[str, Any]:
    points = [
        (x["case"], (x["prediction"] + x["reference"]) / 2, x["prediction"] - x["reference"])
        for x in measured
        if x["measurement"] == row["measurement"] and x["prediction"] is not None
    ]
    levels = {"Bias": row["bias"], "+1.96 SD": row["limit_high"], "-1.96 SD": row["limit_low"]}
    levels = {name: level for name, level in levels.items() if name == "Bias" or row["sd"]}
    title, _, unit = row["measurement"].rpartition("_")
    return {
        "title": title,
        "unit": UNITS[unit],
        "points": points,
        "levels": levels,
        "across": Axis.around([mean for _, mean, _ in points], ACROSS_PX),
        "up": Axis.around([0, *levels.values(), *(error for *_, error in points)], UP_PX),
    }


def _write(text: str, path: Path) -> None:
    """XML cannot hold control characters, which a file's name can."""
    with staged(path) as draft:
        text = re.sub(r"[\x00-\x08\x0b-\x1f]", " ", text)
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
