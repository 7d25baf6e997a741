"""`segment`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import segwright
from segwright.cli.printing import JsonFlag, show_json, show_result, warn
from segwright_inference.outputs.formats import FORMATS
from segwright_shared.errors import InputError

app = typer.Typer()

OutOption = Annotated[Path, typer.Option(help="The folder for the results.")]
FormatOption = Annotated[str, typer.Option("--format", help=f"Any of {','.join(FORMATS)}.")]
SeriesOption = Annotated[
    list[str] | None, typer.Option(help="Use this DICOM series, by number or UID. Repeatable.")
]
HeightOption = Annotated[float | None, typer.Option(help="In cm, in place of the header's.")]
WeightOption = Annotated[float | None, typer.Option(help="In kg, in place of the header's.")]
BsaOption = Annotated[float | None, typer.Option(help="Body surface area in square metres.")]
HeartRateOption = Annotated[float | None, typer.Option(help="A minute, in place of the header's.")]


@app.command()
def segment(
    inputs: Annotated[
        list[str],
        typer.Argument(
            help="NIfTI, DICOM, folders or zips of one study; FLAIR=PATH names a channel."
        ),
    ],
    model: Annotated[list[str], typer.Option(help="NAME or NAME:VERSION.")],
    out: OutOption,
    formats: FormatOption = "nifti",
    crf: Annotated[bool | None, typer.Option(help="Override the model's choice.")] = None,
    series: SeriesOption = None,
    prior: Annotated[
        list[str] | None, typer.Option(help="An earlier scan to compare lesions with. Repeatable.")
    ] = None,
    height: HeightOption = None,
    weight: WeightOption = None,
    bsa: BsaOption = None,
    heart_rate: HeartRateOption = None,
    each: Annotated[
        bool,
        typer.Option("--each", help="The inputs are studies, or folders of them."),
    ] = False,
    server: Annotated[
        str | None, typer.Option(help="Send it to this gateway, with SEGWRIGHT_TOKEN.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Segment a study, and write its mask and result.json."""
    vitals = {"height_cm": height, "weight_kg": weight, "bsa_m2": bsa, "heart_rate_bpm": heart_rate}
    vitals = {name: value for name, value in vitals.items() if value is not None}
    if each and vitals:
        raise InputError("A size or heart rate is one patient's, so it cannot go with --each.")
    if each and prior:
        raise InputError("A prior scan is one patient's, so it cannot go with --each.")
    options: dict[str, Any] = {
        "prior": prior,
        **vitals,
        "model": only_model(model),
        "formats": words_of(formats.lower()),
        "crf": crf,
        "series": words_of(*series or ()),
    }
    if each:
        from segwright.cli.cohort import run_cohort

        run_cohort(inputs, out, server, options, json)
        return
    if server:
        result = segwright.Client(server).segment(inputs, out=out, **options)
    else:
        result = segwright.segment(inputs, out=out, **options).result.model_dump(mode="json")
    warn(*(warning["message"] for warning in result["warnings"]))
    show_json(result) if json else show_result(result, out)


def only_model(models: list[str]) -> str:
    """Left to itself, the parser would take the last in silence."""
    if len(models) > 1:
        raise InputError(
            f"--model is given {len(models)} times, and takes one model. Run each into its own "
            "--out. To average the folds' networks, train with --fold all --ensemble."
        )
    return models[0]


def words_of(*lists: str) -> list[str]:
    """From options that may each list several, with commas or spaces."""
    return " ".join(lists).replace(",", " ").split()
