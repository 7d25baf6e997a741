"""Seeded `kill -9` of the compose services, while searches and jobs run."""

import random
import time
from collections import Counter
from contextlib import suppress

import numpy as np
import psutil
import requests

from segwright.demo.phantoms import write_phantoms
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.work import Work
from segwright_shared.workspace.paths import Workspace
from tests.support.http import RELATED, dicom_slices, nifti_bytes, related, voxels
from tests.support.models import publish_threshold_model
from tests.support.programs import eventually

SERVICES = ("redis", "triton", "searcher", "trainer", "trainer-2", "jobs", "gateway")
SEARCH = {"dataset": "phantoms", "name": "ring", "budget": "40s"}


def start_everything(stack):
    stack.run("dataset", "add", "phantoms", write_phantoms(stack.folder / "phantoms", 12))
    stack.up(*SERVICES)


class KillRun:
    """Each round sends jobs and a study, kills a service or a process in it, and sees all move."""

    def __init__(self, stack, seed):
        self.stack, self.rng = stack, random.Random(seed)
        self.workspace = Workspace(stack.home)
        publish_threshold_model(self.workspace)
        (stack.home / "pacs.yaml").write_text("quiet_s: 1\nrules: [{model: bright, formats: seg}]")
        self.scans = [nifti_bytes(number, size=128, slices=10) for number in range(4)]
        self.jobs, self.searches, self.recoveries = {}, [], []
        self.crashes = Counter()

    def run(self, kills):
        route = "/v1/models/bright/segment"
        masks = [voxels(self._ask("POST", route, data=scan).content) for scan in self.scans]
        victims = []
        for _ in range(kills):
            victims = victims or self.rng.sample(SERVICES, len(SERVICES))
            self._round(victims.pop())
        self._until(lambda: self._search()["status"] not in ("queued", "running"), 600, 0.5)
        for job, number in self.jobs.items():
            assert self._until(lambda job=job: self._ended(job))["status"] == "done"
            mask = self._ask("GET", f"{job}/files/mask.nii.gz").content
            assert np.array_equal(voxels(mask), masks[number])
        studies = self._until(lambda: self._ended_studies(kills), pause_s=0.5)
        assert [study["status"] for study in studies] == ["done"] * kills
        return self._figures(sum(check_search(self.stack, id) for id in self.searches))

    def _round(self, name):
        if not self.searches or self._search()["status"] not in ("queued", "running"):
            self.searches.append(self._ask("POST", "/v1/searches", json=SEARCH).json()["id"])
        self._until(self._search_moves)
        time.sleep(self.rng.uniform(0, 1))
        study = related(dicom_slices(seed=len(self.recoveries)))
        self._ask("POST", "/dicom-web/studies", data=study, headers={"Content-Type": RELATED})
        for _ in range(3):
            self._post_job()
        time.sleep(self.rng.uniform(0, 0.1))
        killed = time.monotonic()
        self._kill(name)
        job = self._post_job()
        self._until(lambda: self._ended(job) and self._search_moves())
        self.recoveries.append((name.removesuffix("-2"), time.monotonic() - killed))

    def _kill(self, name):
        """Docker restarts a whole service; within one, Segwright restarts its own processes."""
        family = self.stack.family(name)
        victim = family[0] if name in ("redis", "triton") else self.rng.choice(family)
        if victim == family[0]:
            self.stack.stop(name)
            self.stack.start(name)
        else:
            with suppress(psutil.NoSuchProcess):
                victim.kill()
            time.sleep(0.1)  # For its locks to go, or it would still look alive.

    def _post_job(self):
        number = self.rng.randrange(len(self.scans))
        answer = self._ask("POST", "/v1/models/bright/jobs?format=nifti", data=self.scans[number])
        self.jobs[answer.headers["Location"]] = number
        return answer.headers["Location"]

    def _ended(self, job):
        shown = self._ask("GET", job).json()
        return shown["finished"] and shown

    def _ended_studies(self, count):
        jobs = self._ask("GET", "/v1/jobs").json()
        studies = [job for job in jobs if job["origin"] == "pacs" and job["finished"]]
        return len(studies) >= count and studies

    def _search(self):
        return self._ask("GET", f"/v1/searches/{self.searches[-1]}").json()

    def _search_moves(self):
        """A live searcher has the search, and a live worker has one of its trials."""
        search = Work(self.workspace.searches / self.searches[-1])
        running = any(trial.state == "running" for trial in trials_of(search.folder))
        return search.has_ended or (search.state == "running" and running)

    def _figures(self, trials):
        works = [Work(path.parent) for path in self.workspace.root.rglob("attempts")]
        slowest = {name: round(took, 1) for name, took in sorted(self.recoveries)}
        return {
            "kills": Counter(name for name, _ in self.recoveries),
            "unprovoked_crashes": self.crashes,
            "searches": len(self.searches),
            "trials": trials,
            "jobs": len(self.jobs),
            "interrupted": Counter(w.folder.parent.name for w in works if w.attempts > 1),
            "median_recovery_s": round(np.median([took for _, took in self.recoveries]), 1),
            "slowest_recovery_s": slowest,
        }

    def _until(self, condition, timeout_s=120, pause_s=0.2):
        """Meanwhile restart any service that ends by itself, as compose does."""

        def check():
            for name in SERVICES:
                if self.stack.processes[name].poll() is not None:
                    self.crashes[name] += 1
                    self.stack.stop(name)
                    self.stack.start(name)
            return condition()

        return eventually(check, timeout_s, pause_s)

    def _ask(self, method, route, **options):
        def answer():
            with suppress(requests.ConnectionError):
                return [self.stack.request(method, route, **options)]

        [answered] = eventually(answer, pause_s=0.2)
        assert answered.ok, answered.text
        return answered


def check_search(stack, id):
    """It ended well, with each trial counted once and one version. Gives the count of trials."""
    search = stack.request("GET", f"/v1/searches/{id}").json()
    assert search["status"] == "done", search["error"]
    trials = trials_of(stack.home / "searches" / id)
    assert [trial.error for trial in trials if trial.state != "done"] == []
    assert search["trials_done"] == len(trials) - 1  # One is the final training.
    assert len({trial["id"] for trial in search["trials"]}) == len(search["trials"])
    versions = ModelRegistry(Workspace(stack.home)).history("ring")
    made = [each.card.reference for each in versions if each.card.training.search == id]
    assert made == [search["model"]]
    return search["trials_done"]


def trials_of(search):
    return [Work(folder) for folder in search.glob("trials/[!.]*")]
