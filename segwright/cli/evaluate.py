"""`evaluate`."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from segwright.cli.printing import JsonFlag, show_json, show_table, warn
from segwright.cli.segment import only_model
from segwright_shared.errors import InputError

app = typer.Typer()

HEADINGS = {
    "statistics": "Over cases, with the 95 % interval of each mean",
    "agreement": "Prediction less reference, with the 95 % limits of agreement",
    "comparison": "These predictions less the others, with Wilcoxon's signed-rank test",
}


@app.command()
def evaluate(
    prediction: Annotated[Path, typer.Argument(help="A mask in any format, or a folder of them.")],
    reference: Annotated[Path, typer.Argument(help="The true mask, or a folder of them.")],
    against: Annotated[
        list[Path] | None, typer.Option(help="Another method's masks, to compare with.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for CSV tables and plots.")] = None,
    lesions: Annotated[
        bool, typer.Option("--lesions", help="Give the WMH challenge's five metrics.")
    ] = False,
    tolerance: Annotated[
        float | None, typer.Option(help="Of the surface Dice, in mm.  [default: 2]")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="Lends its label names to references that have none.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Score masks against their references: Dice, HD95, surface Dice and agreement of volumes."""
    from segwright.api import evaluation

    if against and against[1:]:
        raise InputError("--against takes one method. Run the command once for each.")
    with warnings.catch_warnings(action="ignore", category=evaluation.NotScoredWarning):
        report = evaluation.evaluate(
            prediction,
            reference,
            lesions,
            against=against[0] if against else None,
            out=out,
            tolerance_mm=evaluation.TOLERANCE_MM if tolerance is None else tolerance,
            model=only_model(model) if model else None,
        )
    if unscored := report["without_reference"]:
        warn(f"no reference, so not scored: {', '.join(unscored)}")
    warn(*report["notes"])
    show_json(report) if json else _show(report)
    if report["not_scored"]:
        raise InputError(evaluation.not_scored_text(report["not_scored"]))


def _show(report: dict[str, Any]) -> None:
    """One case has no statistics to speak of."""
    metrics = [name for name, value in report.items() if isinstance(value, float | None)]
    names = report.get("names", {})
    labels = [
        (names.get(key, f"label {key}"), row) for key, row in report.get("labels", {}).items()
    ]
    rows = [*report["cases"].items(), *labels, ("mean", report)]
    _show_rows([{"": name} | {metric: row[metric] for metric in metrics} for name, row in rows])
    for table, heading in HEADINGS.items():
        if report.get(table) and (len(report["cases"]) > 1 or table == "comparison"):
            print(f"\n{heading}:")
            _show_rows(report[table])


def _show_rows(rows: Sequence[dict[str, Any]]) -> None:
    def text(column: str, value: object) -> object:
        return (
            format(value, ".2g" if column == "p_value" else ".4f")
            if isinstance(value, float)
            else value
        )

    show_table(list(rows[0]), ([text(*cell) for cell in row.items()] for row in rows))
