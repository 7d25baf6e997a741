"""What a budget buys on `head_neck`: the Dice, the share that trains, and how well it is kept."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.measure import watched
from benchmarks.versions import CURRENT, VERSIONS, environment
from segwright.cli.printing import show_table
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace

HEAD_NECK = Path(os.environ.get("SEGWRIGHT_TEST_DATA", "../shared/data"), "head_neck")
NAME = "scans"


def run(version, home, *arguments):
    """The seconds and the peak MB of a `segwright` command."""
    command = [sys.executable, "-m", "segwright", *arguments]
    return watched(command, environment(version, SEGWRIGHT_HOME=home))


def trained(version, home, scans, budget_s, *options):
    """The model that `train` makes of the scans. If the workspace has none yet, it is timed."""
    models, figures = ModelRegistry(Workspace(home)), {}
    if (home / "models" / f"{NAME}.v1").exists():
        return models.get(NAME)
    if not (home / "datasets" / NAME).exists():
        add_s, add_mb = run(version, home, "dataset", "add", NAME, scans)
        figures["dataset add"] = f"{add_s:.0f} s, {add_mb:.0f} MB"
    command = "train", NAME, "--name", NAME, "--budget", f"{budget_s}s", *options
    wall_s, peak_mb = run(version, home, *command)
    card = (model := models.get(NAME)).card
    figures |= {
        "train": f"{wall_s:.0f} s of {budget_s} ({wall_s / budget_s - 1:+.1%}), {peak_mb:.0f} MB",
        "Training": f"{card.training.steps} steps, {card.training.seconds / budget_s:.1%} of it",
        "Dice": f"{card.scores.dice.text(3)} on {card.scores.scored_on}",
        "Precision": card.method.precision,
        "Postprocessing": card.facts["Postprocessing"],
    }
    show_table((version, ""), figures.items())
    return model


@contextmanager
def workspaces(kept):
    """A folder for them: `kept`, or else a temporary one."""
    with tempfile.TemporaryDirectory() as folder:
        yield (kept or Path(folder)).resolve()


def options(description, budget_s):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--budget", type=int, default=budget_s, help="Of each training, in s.")
    parser.add_argument("--keep", type=Path, help="Keep the models here, and use any that it has.")
    return parser


def main():
    parser = options(__doc__, 480)
    parser.add_argument("--busy", type=int, default=0, help="Processes that compete for the cores.")
    parser.add_argument("--versions", nargs="+", choices=VERSIONS, default=[CURRENT])
    given = parser.parse_args()
    with workspaces(given.keep) as folder, ExitStack() as rivals:
        for _ in range(given.busy):
            rival = rivals.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            rivals.callback(rival.kill)
        for version in given.versions:
            trained(version, folder / version, HEAD_NECK, given.budget)


if __name__ == "__main__":
    main()
