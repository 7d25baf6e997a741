"""Damaged HTTP and multipart bodies, sent to a gateway on loopback. Prints the statuses."""

import argparse

from segwright.cli.printing import show_json
from tests.support.damage import damage_run
from tests.support.http import fresh_workspace, serve


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with fresh_workspace() as workspace, serve(workspace) as gateway:
        show_json(damage_run(gateway, arguments.count, arguments.seed))


if __name__ == "__main__":
    main()
