"""More clients than the gateway takes, on loopback, while its model's version keeps changing."""

import argparse

from segwright.cli.printing import show_json
from tests.support.http import fresh_workspace, serve
from tests.support.overload import overload_run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=300)
    arguments = parser.parse_args()
    with fresh_workspace() as workspace, serve(workspace) as gateway:
        show_json(overload_run(gateway, workspace, arguments.clients, arguments.seconds))


if __name__ == "__main__":
    main()
