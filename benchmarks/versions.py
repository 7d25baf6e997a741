"""Run a command or a function in a new process, with today's code or with the released version."""

import inspect
import os
import pickle
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

RELEASED, CURRENT = "db4d29e", "current"
VERSIONS = (RELEASED, CURRENT)
ROOT = Path(__file__).parents[1]
PACKAGES = (".", "gateway", "inference", "searcher", "shared", "trainer")
CALL = """
import pickle, sys
{source}
result = {name}(*pickle.load(sys.stdin.buffer))
with open("result", "wb") as file:
    pickle.dump(result, file)
"""


def environment(version, **variables):
    """This process's environment and `variables`, in which Python imports `version`."""
    root = ROOT if version == CURRENT else Path(_checkout(version).name)
    path = os.pathsep.join(str(root / package) for package in PACKAGES)
    variables = {name: str(value) for name, value in variables.items()}
    return os.environ | variables | {"PYTHONPATH": path, "PYTHONSAFEPATH": "1"}


def segwright(version, *arguments, **variables):
    """Run the `segwright` command of `version`, and return what it printed."""
    command = [sys.executable, "-m", "segwright", *map(str, arguments)]
    return subprocess.check_output(command, env=environment(version, **variables), text=True)


def call(version, function, *arguments, **variables):
    """`function(*arguments)` under `version`, in an empty folder.

    Only the function's own source is sent, so it imports whatever it needs inside its body.
    Its arguments and result are plain data or arrays, and paths are absolute.
    """
    program = CALL.format(source=inspect.getsource(function), name=function.__name__)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-c", program],
            input=pickle.dumps(arguments),
            env=environment(version, **variables),
            cwd=folder,
            check=True,
        )
        return pickle.loads(Path(folder, "result").read_bytes())


@cache
def _checkout(commit):
    folder = tempfile.TemporaryDirectory()
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder.name], input=archive, check=True)
    return folder
