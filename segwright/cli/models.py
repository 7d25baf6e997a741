"""`segwright models`: list, show and promote."""

from typing import TYPE_CHECKING

import typer

from segwright.cli.printing import JsonFlag, show_json, show_table

if TYPE_CHECKING:
    from segwright_shared.models.card import Estimate, ModelCard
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
    _show_cards([each.card for each in _models().history(card.name)])
    typer.echo(f"\n{card.reference}, on {card.scores.patients} {card.scores.split} patients:")
    show_table(
        ["Label", "Dice (95 % interval)", "HD95, mm"],
        [
            (name, _interval(scores.dice, 3), _interval(scores.hd95_mm, 1))
            for name, scores in card.scores.labels.items()
        ],
    )
    made_by = f"Made by: {card.training.command}"
    typer.echo("\n".join([made_by, *card.notes, *card.terms, card.intended_use]))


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
                f"{card.scores.dice.mean:.3f} ({card.scores.split})",
                f"{card.parameters:,}",
                f"{card.created:%Y-%m-%d}",
            )
            for card in cards
        ],
    )


def _interval(estimate: "Estimate | None", digits: int) -> str:
    if estimate is None:
        return "-"
    return f"{estimate.mean:.{digits}f} ({estimate.low:.{digits}f} to {estimate.high:.{digits}f})"


def _models() -> "ModelRegistry":
    from segwright_shared.models.registry import ModelRegistry
    from segwright_shared.workspace.paths import Workspace

    return ModelRegistry(Workspace.from_settings())
