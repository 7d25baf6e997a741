"""`segment`."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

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
    model: Annotated[str, typer.Option(help="NAME or NAME:VERSION.")],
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
        typer.Option("--each", help="Each input is a study, with a folder of its own in --out."),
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
        "model": model,
        "formats": words_of(formats.lower()),
        "crf": crf,
        "series": words_of(*series or ()),
    }

    def run(study: list[str], folder: Path) -> dict[str, Any]:
        import segwright

        if server:
            result = segwright.Client(server).segment(study, out=folder, **options)
        else:
            result = segwright.segment(study, out=folder, **options).result.model_dump(mode="json")
        warn(*(warning["message"] for warning in result["warnings"]))
        if not json:
            show_result(result, folder)
        return result

    outcome, refusals = _run_each(run, inputs, out) if each else (run(inputs, out), [])
    if json:
        show_json(outcome)
    if refusals:
        raise InputError("\n  ".join([f"{len(refusals)} of {len(inputs)} refused:", *refusals]))


def _run_each(
    run: Callable[[list[str], Path], dict[str, Any]], inputs: list[str], out: Path
) -> tuple[dict[str, Any], list[str]]:
    """The results by name, and the refusals. One bad study does not stop the others."""
    from segwright_shared.io.readers import image_stem

    paths = (Path(os.path.realpath(given)) for given in inputs)  # `resolve` raises at a loop.
    stems = (image_stem(path.name) or path.name for path in paths)
    names = [re.sub(r"(?i)(?<=.)\.(zip|dcm)$", "", stem) for stem in stems]
    if len({name.lower() for name in names}) < len(names):
        raise InputError("Two inputs have the same name, so their results would share a folder.")
    results, refusals = {}, []
    for given, name in zip(inputs, names, strict=True):
        try:
            results[name] = run([given], out / name)
        except InputError as error:
            refusals.append(f"{given}: {error}")
    return results, refusals


def words_of(*lists: str) -> list[str]:
    """From options that may each list several, with commas or spaces."""
    return " ".join(lists).replace(",", " ").split()
