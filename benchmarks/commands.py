"""Commands from a cold start, beside the released version. Both segment with its `cardiac`."""

import sys
import tempfile
from pathlib import Path

from benchmarks.interfaces import CINE, DATA, VOLUME, cold
from benchmarks.measure import alone
from benchmarks.versions import RELEASED, VERSIONS, environment, segwright
from segwright.cli.printing import show_table


def timed(version, folder):
    home = folder / version
    segwright(RELEASED, "models", "show", "cardiac", SEGWRIGHT_HOME=home)
    model = "--model", "cardiac:1", "--out", folder / "out"
    commands = {
        "--help": (["--help"], 9),
        "segment, a volume": (["segment", VOLUME, *model], 5),
        "segment, a cine": (["segment", CINE, *model], 3),
        "dataset add acdc": (["dataset", "add", "acdc", DATA / "acdc"], 1),
    }
    variables = environment(version, SEGWRIGHT_HOME=home)
    for name, (arguments, repeats) in commands.items():
        command = [sys.executable, "-m", "segwright", *arguments]
        taken, peak_mb = alone(cold, command, repeats, variables)
        yield name, version, f"{taken:.2f}", round(peak_mb)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for version in VERSIONS for row in timed(version, Path(scratch))]
    show_table(("command", "version", "s", "MB"), sorted(rows))
