"""Seeded kills of the compose services, as local processes, while searches and jobs run."""

import argparse
import tempfile

from segwright.cli.printing import show_json
from tests.support.kills import KillRun, start_everything
from tests.support.stack import Stack


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    folder = tempfile.mkdtemp(prefix="segwright-kills-")
    print(f"The workspace and the logs are kept in {folder}.", flush=True)
    with Stack(folder) as stack:
        start_everything(stack)
        show_json(KillRun(stack, arguments.seed).run(arguments.kills))


if __name__ == "__main__":
    main()
