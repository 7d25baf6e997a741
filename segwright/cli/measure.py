"""`measure`."""

from pathlib import Path
from typing import Annotated

import typer

from segwright.cli.printing import JsonFlag, show_json, show_result, warn
from segwright.cli.segment import (
    BsaOption,
    FormatOption,
    HeartRateOption,
    HeightOption,
    OutOption,
    SeriesOption,
    WeightOption,
    only_model,
    words_of,
)

app = typer.Typer()

PhaseOption = Annotated[int | None, typer.Option(help="Counted from 0, as in result.json.")]


@app.command()
def measure(
    mask: Annotated[
        list[Path], typer.Argument(help="A mask; or two, of end-diastole and end-systole.")
    ],
    out: OutOption,
    image: Annotated[
        list[str] | None, typer.Option(help="The scan that it was drawn on. Repeatable.")
    ] = None,
    model: Annotated[list[str] | None, typer.Option(help="Lends its label names.")] = None,
    formats: FormatOption = "json",
    series: SeriesOption = None,
    ed_phase: PhaseOption = None,
    es_phase: PhaseOption = None,
    height: HeightOption = None,
    weight: WeightOption = None,
    bsa: BsaOption = None,
    heart_rate: HeartRateOption = None,
    json: JsonFlag = False,
) -> None:
    """Measure a mask that was drawn or corrected, as `segment` measures its own."""
    import segwright

    result = segwright.measure(
        mask,
        image or None,
        only_model(model) if model else None,
        out=out,
        formats=words_of(formats.lower()),
        series=words_of(*series or ()),
        ed_phase=ed_phase,
        es_phase=es_phase,
        height_cm=height,
        weight_kg=weight,
        bsa_m2=bsa,
        heart_rate_bpm=heart_rate,
    ).model_dump(mode="json")
    warn(*(warning["message"] for warning in result["warnings"]))
    show_json(result) if json else show_result(result, out)
