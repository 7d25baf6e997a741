"""The `segwright` command. Each command imports what it needs when it runs."""

import sys
import warnings
from importlib import import_module

import typer

from segwright_shared.errors import InputError, SegwrightError, error_message, is_disk_full

app = typer.Typer(
    help="Search for, train and serve segmentation networks for medical images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
MODULES = "segment", "measure", "evaluate", "data", "training", "models", "services", "workspace"
for module in MODULES:
    app.add_typer(import_module(f"segwright.cli.{module}").app)


def main() -> None:
    warnings.filterwarnings("ignore", module="pydicom")  # They quote names and dates.
    try:
        app(prog_name="segwright")
    except (SegwrightError, OSError, MemoryError) as error:
        plain = isinstance(error, OSError) and not is_disk_full(error)
        message = f"Error: {error if plain else error_message(error)}"
        print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
