"""`segwright models`: list, show, promote, export, import and delete."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from segwright.cli.printing import JsonFlag, show_json, show_table, size_text

if TYPE_CHECKING:
    from segwright_shared.models.card import ModelCard
    from segwright_shared.models.registry import ModelRegistry

app = typer.Typer()
models = typer.Typer()
app.add_typer(models, name="models")


@models.callback(invoke_without_command=True)
def default(context: typer.Context, json: JsonFlag = False) -> None:
    """List, show, move and delete models, or choose the version that a name means."""
    if not context.invoked_subcommand:
        list_models(json)


@models.command("list")
def list_models(json: JsonFlag = False) -> None:
    """List each model at its current version, with the space that all its versions take."""
    from segwright_shared.workspace.paths import disk_bytes

    cards, faults = _models().current_cards()
    for fault in faults.values():
        typer.echo(fault, err=True)
    sizes = [disk_bytes(*_models().folders(card.name)) for card in cards]
    if json:
        pairs = zip(cards, sizes, strict=True)
        show_json([card.model_dump(mode="json") | {"disk_bytes": size} for card, size in pairs])
    else:
        _show_cards(cards, sizes)


@models.command()
def show(model: str, json: JsonFlag = False) -> None:
    """Show the card of NAME or NAME:VERSION, and the name's other versions."""
    from segwright_shared.workspace.paths import disk_bytes

    card = _models().get(model).card
    if json:
        show_json(card.model_dump(mode="json"))
        return
    for warning in card.warnings:
        typer.echo(f"Warning: {warning}")
    history = _models().history(card.name)
    _show_cards([each.card for each in history], [disk_bytes(each.folder) for each in history])
    typer.echo(f"\n{card.reference}, with 95 % intervals:")
    show_scores(card)
    training = card.training
    facts = card.facts | {
        "Training": f"{training.steps:,} steps in {training.seconds:.0f} s on {training.device}.",
        "Made by": training.command,
    }
    lines = [f"{heading}: {text}" for heading, text in facts.items()]
    typer.echo("\n".join(["", *lines, *card.notes, *card.terms, card.intended_use]))


def show_scores(card: ModelCard) -> None:
    """A row for every label and region, scored or not, with the parent's Dice beside it."""
    from segwright_shared.labels import values_by_name

    parent, rows = card.scores.parent, []
    for name in values_by_name(card.method.scored_labels):
        if (scores := card.scores.labels.get(name)) is None:
            row: list[str | None] = [name, "not scored", None, None, None]
        else:
            estimates = (scores.dice, 3), (scores.hd95_mm, 1), (scores.volume_error_percent, 1)
            ratio = None if scores.volume_ratio is None else f"{scores.volume_ratio:.2f}"
            row = [
                name,
                *(each.text(digits) if each else None for each, digits in estimates),
                ratio,
            ]
        if parent:
            row.append(f"{parent.labels[name]:.3f}" if name in parent.labels else None)
        rows.append(row)
    headers = ["Label", "Dice", "HD95, mm", "Volume error, %", "Volume / expert's"]
    show_table(headers + ([f"Dice of {parent.model}"] if parent else []), rows)


@models.command()
def promote(model: str) -> None:
    """Point a name at NAME:VERSION. An earlier version is a rollback."""
    from segwright_gateway import audit
    from segwright_shared.errors import InputError

    if ":" not in model:
        raise InputError("Give the version to promote, as NAME:VERSION.")
    store = _models()
    card = store.get(model).card
    store.promote(card.name, card.version)
    audit.record(store.workspace, "command line", "promote", model=card.reference)
    typer.echo(f"{card.name} now means {card.reference}.", err=True)


@models.command()
def export(model: str, file: Path) -> None:
    """Write a model as one zip; or, if FILE ends in .onnx, only its network with its card."""
    from segwright.storage.model_file import export_model

    typer.echo(f"Wrote {export_model(model, file).reference} to {file}.", err=True)


@models.command("import")
def import_file(
    file: Path,
    name: Annotated[str | None, typer.Option(help="In place of the model's own.")] = None,
    json: JsonFlag = False,
) -> None:
    """Check a file that `export` wrote, and publish it as the next version of its name."""
    from segwright.storage.model_file import import_model
    from segwright_gateway import audit

    card, store = import_model(file, name), _models()
    audit.record(store.workspace, "command line", "import", model=card.reference)
    show_json(card.model_dump(mode="json")) if json else typer.echo(card.reference)
    if (current := store.current(card.name)) != card.version:
        typer.echo(
            f"{card.name} still means {card.name}:{current}. "
            f"To change that, run `segwright models promote {card.reference}`.",
            err=True,
        )


@models.command()
def delete(model: str) -> None:
    """Delete NAME:VERSION, or every version of NAME, unless it is in use."""
    from segwright.storage.deleting import delete_model

    typer.echo(f"Deleted {', '.join(delete_model(_models().workspace, model))}.", err=True)


def _show_cards(cards: list[ModelCard], sizes: list[int]) -> None:
    show_table(
        ["Model", "Channels", "Labels", "Dice", "Parameters", "Made", "Size"],
        [
            (
                card.reference,
                ", ".join(channel.name for channel in card.method.preprocessing.channels),
                ", ".join(label.name for label in card.method.scored_labels),
                f"{card.scores.dice.mean:.3f} ({_caveat(card)})",
                f"{card.parameters:,}",
                f"{card.created:%Y-%m-%d}",
                size_text(size),
            )
            for card, size in zip(cards, sizes, strict=True)
        ],
    )


def _caveat(card: ModelCard) -> str:
    scores = card.scores
    faults = {
        "before refit": scores.source,
        "a label unlearnt": scores.unlearnt,
        "a label unscored": scores.unscored,
    }
    return ", ".join([scores.split, *(text for text, applies in faults.items() if applies)])


def _models() -> ModelRegistry:
    from segwright_shared.models.registry import ModelRegistry
    from segwright_shared.workspace.paths import Workspace

    return ModelRegistry(Workspace.from_settings())
