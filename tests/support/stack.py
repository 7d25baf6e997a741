"""The services of docker-compose.yml as processes on loopback, each from its own command line."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import requests
import yaml

from tests.support.programs import ROOT, eventually, free_port, program

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
# The Triton that runs without Docker predates this flag, and always shares memory.
UNKNOWN_FLAGS = {"--allow-client-shm=true"}


class Stack:
    """`start("trainer-2")` runs a second trainer. Each service logs to `folder/NAME.log`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        ports = {port: str(free_port()) for port in ("6379", "8000", "8001", "8002", "8042")}
        self.local = {
            "/workspace": str(self.home),
            "/secrets": str(self.folder / "secrets"),
            "0.0.0.0": "127.0.0.1",
            "//redis:": "//127.0.0.1:",
            "//gateway:": "//127.0.0.1:",
            "//orthanc:": "//127.0.0.1:",
            "/orthanc/": f"{self.folder}/orthanc/",
            "triton:": "127.0.0.1:",
            **ports,
        }
        self.url = f"http://127.0.0.1:{ports['8000']}"
        self.triton_url = f"127.0.0.1:{ports['8001']}"
        self.orthanc_url = f"http://127.0.0.1:{ports['8042']}"
        self.redis_port = int(ports["6379"])
        self.shm_prefix = f"triton_backend_{ports['8001']}_"
        self.processes = {}
        self.overrides = {}  # Environment variables, by service.
        self.hosts = {}  # The words that run a command on its host, by service.

    def __enter__(self):
        self.complete("setup")
        self.token = (self.home / "token").read_text().strip()
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.stop(name)

    def complete(self, name):
        self.start(name)
        assert self.processes.pop(name).wait() == 0, self.log(name)

    def up(self, *names):
        for name in names:
            self.start(name)
        for name in names:
            eventually(lambda name=name: self.is_healthy(name), pause_s=0.3)

    def start(self, name):
        words = [word for word in _service(name)["command"] if word not in UNKNOWN_FLAGS]
        first, *rest = map(self.localised, words)
        if name == "triton":
            rest.append(f"--backend-config=python,shm-region-prefix-name={self.shm_prefix}")
        ours = Path(sys.executable).with_name(first)
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                [*self.hosts.get(name, ()), ours if ours.exists() else program(first), *rest],
                env=self.environment(name),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def stop(self, name):
        """Kill a service and all in it, as the end of its container does."""
        for process in self.family(name):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.processes.pop(name).wait()
        if name == "triton":  # A container would take its shared memory with it.
            for path in Path("/dev/shm").glob(f"{self.shm_prefix}*"):
                path.unlink(missing_ok=True)

    def family(self, name):
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self.processes[name].pid)
            return [parent, *parent.children(recursive=True)]
        return []

    def is_healthy(self, name):
        return self.health_check(name).returncode == 0

    def health_check(self, name):
        assert self.processes[name].poll() is None, self.log(name)
        kind, *words = (self.localised(w) for w in _service(name)["healthcheck"]["test"])
        command = ["sh", "-c", words[0].replace("$$", "$")] if kind == "CMD-SHELL" else words
        return subprocess.run(command, env=self.environment(name), capture_output=True, text=True)

    def environment(self, name):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("SEGWRIGHT_")}
        given = _service(name).get("environment", {})
        own = {k: self.localised(v) for k, v in given.items() if v is not None}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return (
            {"OMP_NUM_THREADS": "1"}
            | inherited
            | own
            | self.overrides.get(name, {})
            | {"PATH": path}
        )

    def localised(self, text):
        return re.sub("|".join(map(re.escape, self.local)), lambda m: self.local[m[0]], text)

    def run(self, *words, service="gateway"):
        """As `docker compose exec SERVICE segwright WORDS` would."""
        command = ["segwright", *map(str, words)]
        answer = subprocess.run(
            command, env=self.environment(service), capture_output=True, text=True
        )
        assert answer.returncode == 0, answer.stdout + answer.stderr
        return answer.stdout

    def request(self, method, route, **options):
        auth = ("", self.token)
        return requests.request(method, self.url + route, auth=auth, timeout=120, **options)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()


def _service(name):
    return SERVICES[name.removesuffix("-2")]
