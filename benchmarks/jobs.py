"""A gateway with many ended jobs, beside the released version: `list`, `idle`, or both.

The released version stores one job, which is then copied. Each has a study in the PACS inbox too.
The `segment` token owns the oldest hundred jobs, which are the hardest to find.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import psutil
import requests

from benchmarks.measure import seconds
from benchmarks.versions import CURRENT, RELEASED, VERSIONS, environment, segwright
from segwright.cli.printing import show_table
from segwright_shared.workspace.changes import RESCAN_S
from tests.support.http import Gateway, nifti_bytes
from tests.support.programs import eventually, free_port

COUNTS, PAGE = (500, 5000), 100
# Long enough to include each version's rarest background work.
IDLE_S = {RELEASED: 20, CURRENT: RESCAN_S}
PACS = """
archives:
  main: {url: "http://127.0.0.1:8042/dicom-web", user: segwright, password: unused}
rules:
  - {model: cardiac, modality: MR, formats: [seg, sr], send_to: main}
"""


@contextmanager
def serving(version, home):
    port = free_port()
    command = [sys.executable, "-m", "segwright", "serve", "--port", str(port)]
    variables = environment(version, SEGWRIGHT_HOME=home)
    with tempfile.NamedTemporaryFile("a") as log:
        process = psutil.Popen(command, env=variables, stdin=subprocess.DEVNULL, stderr=log)
        try:
            eventually((gateway := Gateway(port, process, Path(log.name))).is_ready, pause_s=0.2)
            yield gateway
        finally:
            process.terminate()
            process.wait()


def ask(gateway, token, route, body=None):
    method = "POST" if body else "GET"
    answer = requests.request(method, gateway.url + route, auth=("", token), data=body)
    answer.raise_for_status()
    return answer.json()


def stored_job(home):
    """The folder of a job that has ended, moved out of the workspace, and a token by scope."""
    create = partial(segwright, RELEASED, "tokens", "create", SEGWRIGHT_HOME=home)
    tokens = {scope: create(scope, "--scope", scope).strip() for scope in ("manage", "segment")}
    with serving(RELEASED, home) as gateway:
        manage = partial(ask, gateway, tokens["manage"])
        id = manage("/v1/models/cardiac/jobs?format=nifti", nifti_bytes(size=64))["id"]
        eventually(lambda: manage(f"/v1/jobs/{id}")["status"] == "done")
    (home / "pacs.yaml").write_text(PACS)
    return (home / "jobs" / id).rename(home.with_name("job")), tokens


def fill(home, job, count):
    record, first = json.loads((job / "job.json").read_text()), datetime.now(UTC) - timedelta(1)
    for number in range(len(list(home.glob("jobs/*"))), count):
        folder = shutil.copytree(job, home / "jobs" / f"{number:016x}"[::-1])
        owner = "segment" if number < PAGE else "manage"
        created = (first + timedelta(seconds=number)).isoformat()
        (folder / "job.json").write_text(json.dumps(record | {"owner": owner, "created": created}))
        (home / "pacs/studies" / folder.name / "images").mkdir(parents=True)


def listing_ms(version, home, tokens, count):
    with serving(version, home) as gateway:
        assert len(ask(gateway, tokens["manage"], f"/v1/jobs?limit={count + 1}")) == count
        for token in tokens.values():
            page = partial(ask, gateway, token, f"/v1/jobs?limit={PAGE}")
            assert len(page()) == PAGE
            yield round(1000 * seconds(page, 3 if version == RELEASED else 31, warm_up=False))


def idle_percent(version, home):
    """Of a core: the gateway's process, and all that `serve` runs."""
    with serving(version, home) as gateway:
        time.sleep(20)
        groups = [gateway.role("gateway")], gateway.process.children(recursive=True)

        def used_s():
            return [sum(sum(each.cpu_times()[:2]) for each in group) for group in groups]

        before = used_s()
        time.sleep(idle_s := IDLE_S[version])
        return [round(100 * (b - a) / idle_s, 2) for a, b in zip(before, used_s(), strict=True)]


def main(parts):
    with tempfile.TemporaryDirectory() as folder:
        job, tokens = stored_job(home := Path(folder, "home"))
        rows = []
        for count in COUNTS:
            fill(home, job, count)
            if "list" in parts:
                rows += [(count, v, *listing_ms(v, home, tokens, count)) for v in VERSIONS]
        if rows:
            show_table(("Jobs", "Version", "Page for manage, ms", "For segment, ms"), rows)
        if "idle" in parts:
            idle = [(version, *idle_percent(version, home)) for version in VERSIONS]
            show_table(("Version", "Idle gateway, % of a core", "With its workers"), idle)


if __name__ == "__main__":
    main(sys.argv[1:] or ("list", "idle"))
