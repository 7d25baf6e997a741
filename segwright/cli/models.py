"""`segwright models`: list, show and promote."""

from typing import TYPE_CHECKING

import typer

from segwright.cli.printing import JsonFlag, show_json, show_table

if TYPE_CHECKING:
    from segwright_shared.models.card import ModelCard
    from segwright_shared.models.registry import ModelRegistry

app = typer.Typer()
models = typer.Typer()
app.add_typer(models, name="models")


@models.callback(invoke_without_command=True)
def default(context: typer.Context, json: JsonFlag = False) -> None:
    """List the models, show one, or choose the version that a name means."""
    if not context.invoked_subcommand:
        list_models(json)


@models.command("list")
def list_models(json: JsonFlag = False) -> None:
    """List each model at its current version."""
    cards, faults = _models().current_cards()
    for fault in faults.values():
        typer.echo(fault, err=True)
    if json:
        show_json([card.model_dump(mode="json") for card in cards])
    else:
        _show_cards(cards)


@models.command()
def show(model: str, json: JsonFlag = False) -> None:
    """Show the card of NAME or NAME:VERSION, and the name's other versions."""
    card = _models().get(model).card
    if json:
        show_json(card.model_dump(mode="json"))
        return
    for warning in card.warnings:
        typer.echo(f"Warning: {warning}")
    _show_cards([each.card for each in _models().history(card.name)])
    typer.echo(f"\n{card.reference}, with 95 % intervals:")
    show_scores(card)
    training = card.training
    facts = card.facts | {
        "Training": f"{training.steps:,} steps in {training.seconds:.0f} s on {training.device}.",
        "Made by": training.command,
    }
    lines = [f"{heading}: {text}" for heading, text in facts.items()]
    typer.echo("\n".join(["", *lines, *card.notes, *card.terms, card.intended_use]))


def show_scores(card: "ModelCard") -> None:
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


def _show_cards(cards: list["ModelCard"]) -> None:
    show_table(
        ["Model", "Channels", "Labels", "Dice", "Parameters", "Made"],
        [
            (
                card.reference,
                ", ".join(channel.name for channel in card.method.preprocessing.channels),
                ", ".join(label.name for label in card.method.scored_labels),
                f"{card.scores.dice.mean:.3f} ({_caveat(card)})",
                f"{card.parameters:,}",
                f"{card.created:%Y-%m-%d}",
            )
            for card in cards
        ],
    )


def _caveat(card: "ModelCard") -> str:
    scores = card.scores
    faults = {
        "before refit": scores.source,
        "a label unlearnt": scores.unlearnt,
        "a label unscored": scores.unscored,
    }
    return ", ".join([scores.split, *(text for text, applies in faults.items() if applies)])


def _models() -> "ModelRegistry":
    from segwright_shared.models.registry import ModelRegistry
    from segwright_shared.workspace.paths import Workspace

    return ModelRegistry(Workspace.from_settings())
