"""`dataset` and `convert`."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from segwright.cli.printing import JsonFlag, show_json, show_table, size_text
from segwright.cli.segment import SeriesOption
from segwright_shared.errors import InputError

if TYPE_CHECKING:
    from segwright_shared.datasets.dataset import Dataset
    from segwright_shared.datasets.layouts.raw import RawCase

app = typer.Typer()
datasets = typer.Typer(help="Register labelled scans.", no_args_is_help=True)
app.add_typer(datasets, name="dataset")


@datasets.command()
def add(
    name: str,
    path: Annotated[list[Path], typer.Argument(help="A folder, or one for each centre.")],
    labels: Annotated[
        Path | None,
        typer.Option(help="YAML that names the labels, and sets their kinds and sides."),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Check and copy a dataset: images with their masks, in folders as they lie."""
    from segwright.api.training import add_dataset

    def show_pairs(cases: Sequence[RawCase]) -> None:
        with redirect_stdout(sys.stderr if json else sys.stdout):
            for case in cases:
                patient = f" (patient {case.patient})" * (case.patient != case.id)
                print(f"{case.id}{patient}: {', '.join(case.images)} with {', '.join(case.masks)}")
            print()

    dataset = add_dataset(name, path, labels, on_paired=show_pairs)
    show_json(dataset) if json else _show_one(dataset)
    _warn(dataset)


@datasets.command()
def show(name: str, json: JsonFlag = False) -> None:
    """Show what a dataset's channels and labels are, and how many cases have each label."""
    from segwright_shared.datasets.registry import DatasetRegistry
    from segwright_shared.labels import regions_of
    from segwright_shared.workspace.paths import Workspace

    dataset = DatasetRegistry(Workspace.from_settings()).get(name)
    if json:
        labels = [x.model_dump() | {"cases": len(dataset.cases_with(x))} for x in dataset.labels]
        counts = {"cases": len(dataset.cases), "patients": len(dataset.patients), "labels": labels}
        show_json(
            dataset.model_dump(exclude={"cases"}) | counts | {"regions": regions_of(dataset.labels)}
        )
    else:
        _show_one(dataset)
    _warn(dataset)


@datasets.command("list")
def list_datasets(json: JsonFlag = False) -> None:
    """List the registered datasets."""
    from segwright_shared.datasets.registry import DatasetRegistry
    from segwright_shared.workspace.paths import Workspace

    found = DatasetRegistry(Workspace.from_settings()).all()
    if json:
        show_json([each.model_dump() | {"disk_bytes": _disk_bytes(each)} for each in found])
    else:
        _show(found)


@datasets.command()
def delete(name: str) -> None:
    """Delete the workspace's copy of a dataset, unless a search needs it. Its models stay."""
    from segwright.storage.deleting import delete_dataset
    from segwright_shared.workspace.paths import Workspace

    delete_dataset(Workspace.from_settings(), name)
    typer.echo(f"Deleted {name}.", err=True)


@datasets.command()
def pack(name: str, out: Path) -> None:
    """Write a dataset as one small .npz of 8-bit images, for `dataset add` on another machine."""
    from segwright_shared.datasets.layouts.packed import pack_dataset
    from segwright_shared.datasets.registry import DatasetRegistry
    from segwright_shared.workspace.paths import Workspace

    pack_dataset(DatasetRegistry(Workspace.from_settings()), name, out)


@app.command()
def convert(
    source: Annotated[Path, typer.Argument(metavar="INPUT")],
    out: Path,
    series: SeriesOption = None,
    json: JsonFlag = False,
) -> None:
    """Write a scan as NIfTI, as Segwright reads it. A cine becomes 4D."""
    from segwright_shared.channels import Channel
    from segwright_shared.io.inputs import Input, read_images
    from segwright_shared.io.nifti import write_nifti

    if not out.name.lower().endswith((".nii", ".nii.gz")):
        raise InputError(f"{out} must end in .nii.gz or .nii.")
    _, study = read_images([Input(source)], [Channel(name="image")], series or ())
    write_nifti(volume := study.channels[0], out)
    for warning in study.warnings:
        typer.echo(f"Warning: {warning.message}", err=True)
    if json:
        show_json({"shape": volume.data.shape, "spacing_mm": volume.spacing_mm.tolist()})


def _show_one(dataset: Dataset) -> None:
    from segwright_shared.labels import regions_of

    _show([dataset])
    print()
    show_table(
        ("channel", "modality", "contrast"),
        [(channel.name, channel.modality, channel.contrast) for channel in dataset.channels],
    )
    print()
    show_table(
        ("label", "value", "kind", "side", "cases"),
        [
            (
                x.name,
                x.value,
                "ignored" if x.ignored else x.kind,
                x.side,
                len(dataset.cases_with(x)),
            )
            for x in dataset.labels
        ],
    )
    for name, values in regions_of(dataset.labels).items():
        print(f"Region {name}: {', '.join(map(str, values))}")
    if partly := sum(bool(case.unlabelled_share) for case in dataset.cases):
        print(f"{partly} case(s) have voxels marked `ignore`, which no loss or score will count.")
    axes = [axis for axis, is_free in zip("zyx", dataset.mirror_axes, strict=True) if is_free]
    print(f"\nTraining may mirror along: {', '.join(axes) or 'no axis'}.")
    if dataset.terms:
        print(dataset.terms)


def _warn(dataset: Dataset) -> None:
    for warning in dataset.warnings:
        typer.echo(f"Warning: {warning}", err=True)


def _show(found: list[Dataset]) -> None:
    rows = (
        (
            dataset.name,
            dataset.layout,
            len(dataset.cases),
            len(dataset.patients),
            ", ".join(channel.name for channel in dataset.channels),
            ", ".join(f"{label.value} {label.name}" for label in dataset.labels),
            size_text(_disk_bytes(dataset)),
        )
        for dataset in found
    )
    show_table(("dataset", "layout", "cases", "patients", "channels", "labels", "size"), rows)


def _disk_bytes(dataset: Dataset) -> int:
    from segwright_shared.datasets.registry import DatasetRegistry
    from segwright_shared.workspace.paths import Workspace, disk_bytes

    return disk_bytes(*DatasetRegistry(Workspace.from_settings()).folders(dataset.name))
