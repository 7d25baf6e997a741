"""`evaluate`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from segwright.cli.printing import JsonFlag, show_json, show_table

app = typer.Typer()


@app.command()
def evaluate(
    prediction: Annotated[Path, typer.Argument(help="A mask in any format, or a folder of them.")],
    reference: Annotated[Path, typer.Argument(help="The true mask, or a folder of them.")],
    lesions: Annotated[
        bool, typer.Option("--lesions", help="Give the WMH challenge's five metrics.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Score masks against their references, by Dice and HD95."""
    from segwright.api import evaluation

    report = evaluation.evaluate(prediction, reference, lesions)
    if unscored := report["without_reference"]:
        print(f"Warning: no reference, so not scored: {', '.join(unscored)}", file=sys.stderr)
    for note in report["notes"]:
        print(f"Warning: {note}", file=sys.stderr)
    if json:
        show_json(report)
        return
    metrics = [name for name, value in report.items() if isinstance(value, float | None)]
    names = report.get("names", {})
    labels = [
        (names.get(key, f"label {key}"), row) for key, row in report.get("labels", {}).items()
    ]
    show_table(
        ["", *metrics],
        (
            [name, *(None if row[m] is None else f"{row[m]:.4f}" for m in metrics)]
            for name, row in [*report["cases"].items(), *labels, ("mean", report)]
        ),
    )
