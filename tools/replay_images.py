"""Build the Dockerfile's targets without a container engine, and start each one's command.

    python -m tools.replay_images [ARG=VALUE ...]

A stage is a folder that stands for the root, and its COPY and RUN lines are carried out in it. The
base images are this machine's Python, so lines that change the system (users, apt) are left out.

As in `docker build`, the trainer is the GPU's, which PyPI alone can supply and which also starts
without a GPU. RUNTIME=cpu takes the other, and fails where TORCH_INDEX lacks torch's CPU build.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

REPOSITORY = Path(__file__).parents[1]
ABSOLUTE_PATHS = re.compile(r"(?<![^\s=])(?=/\w)")
SYSTEM_COMMANDS = ("useradd", "apt-get")
ROLES = {"jobs": "jobs-worker", "searcher": "searcher", "trainer": "training-worker"}
START_S = 120


@dataclass
class Stage:
    files: Path
    environment: dict[str, str]
    command: list[str] = field(default_factory=list)


class Replay:
    """Every stage is worked on at one path, since a virtual environment cannot be moved."""

    def __init__(self, folder: Path, arguments: dict[str, str]) -> None:
        self.folder, self.root, self.arguments = folder, folder / "root", arguments
        self.stages: dict[str, Stage] = {}
        (base := folder / "bin").mkdir()
        (base / "python").symlink_to(Path(sys.executable).resolve())
        inherited = {k: v for k, v in os.environ.items() if not re.match("SEGWRIGHT_|PYTHON", k)}
        self.environment = inherited | {"PATH": f"{base}:/usr/bin:/bin", "PIP_COMPILE": "0"}

    def build(self, dockerfile: str) -> None:
        text = re.sub(r"\\\n\s*", "", re.sub(r"(?m)^#.*\n", "", dockerfile))
        for block in re.split(r"(?m)^FROM ", text)[1:]:
            heading, *lines = filter(None, block.splitlines())
            parent, _, name = heading.split()
            print(f"== {name}", flush=True)
            base = self.stages.get(parent, Stage(self.folder / "nothing", self.environment))
            self._enter(base)
            stage = Stage(self.folder / "stages" / name, dict(base.environment), base.command)
            for line in lines:
                self._carry_out(stage, *line.split(maxsplit=1))
            stage.files.parent.mkdir(exist_ok=True)
            self.root.rename(stage.files)
            self.stages[name] = stage

    def check(self, name: str) -> None:
        """Start a target's own command, and wait until it can work."""
        self._enter(stage := self.stages[name])
        print(f"== {name}: {' '.join(stage.command)}", flush=True)

        def run(*words: str, check: bool = True) -> bool:
            done = subprocess.run(words, env=stage.environment, cwd=self.root, check=check)
            return done.returncode == 0

        run("pip", "check")
        command = [word.replace("0.0.0.0", "127.0.0.1") for word in stage.command]
        command += [] if name in ROLES else ["--port", "0"]
        with (
            (log := self.folder / f"{name}.log").open("w") as file,
            subprocess.Popen(command, env=stage.environment, cwd=self.root, stderr=file) as process,
        ):
            try:
                if name in ROLES:
                    _wait(lambda: run("segwright", "health", ROLES[name], check=False), log)
                else:
                    _wait(lambda: _is_ready(log), log)
                run("segwright", "doctor")
            finally:
                process.terminate()

    def _enter(self, stage: Stage) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir()
        if stage.files.exists():
            _link(stage.files, self.root)

    def _carry_out(self, stage: Stage, instruction: str, rest: str) -> None:
        rest = ABSOLUTE_PATHS.sub(str(self.root), rest)
        expanded = Template(rest).safe_substitute(stage.environment)
        match instruction, expanded.split():
            case "ARG" | "ENV", pairs:
                values = dict(pair.split("=", 1) for pair in pairs)
                stage.environment |= values | (self.arguments if instruction == "ARG" else {})
            case "COPY", [origin, _, target] if origin.startswith("--from="):
                source = self.stages[origin.removeprefix("--from=")].files
                _link(source / Path(target).relative_to(self.root), Path(target))
            case "COPY", [".", target]:
                _copy_context(Path(target))
            case "COPY", [source, target]:
                shutil.copy(REPOSITORY / source, target)
            case "RUN", [program, *_]:
                if program not in SYSTEM_COMMANDS:
                    quiet = stage.environment | {"PIP_QUIET": "1"}
                    subprocess.run(rest, shell=True, env=quiet, cwd=self.root, check=True)
            case "CMD", _:
                stage.command = json.loads(rest)
            case "USER" | "WORKDIR" | "EXPOSE", _:
                pass
            case _:
                sys.exit(f"This line cannot be replayed: {instruction} {rest}")


def _link(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-al", f"{source}/.", target], check=True)


def _copy_context(target: Path) -> None:
    """.dockerignore leaves out everything, and then names what to keep, if it exists."""
    lines = (REPOSITORY / ".dockerignore").read_text().split()
    target.mkdir()
    named = (line[1:] for line in lines if line.startswith("!"))
    kept = [name for name in named if (REPOSITORY / name).exists()]
    subprocess.run(["cp", "-r", "--parents", *kept, target], cwd=REPOSITORY, check=True)


def _is_ready(log: Path) -> bool:
    if url := re.search(r"Serving on (\S+)", log.read_text()):
        with suppress(OSError), urllib.request.urlopen(f"{url[1]}/readyz", timeout=START_S):
            return True
    return False


def _wait(condition: Callable[[], bool], log: Path) -> None:
    deadline = time.monotonic() + START_S
    while time.monotonic() < deadline:
        time.sleep(3)
        if condition():
            return
    sys.exit(f"It did not start:\n{log.read_text()}")


if __name__ == "__main__":
    given = dict(word.split("=", 1) for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        replay = Replay(Path(scratch), given)
        replay.build((REPOSITORY / "Dockerfile").read_text())
        for target in ("gateway", *ROLES):
            replay.check(target)
    runtime = replay.stages["trainer-packages"].environment["RUNTIME"]
    print(f"The gateway, jobs, searcher and trainer (RUNTIME={runtime}) build and start.")
