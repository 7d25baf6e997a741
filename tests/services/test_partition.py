"""A trainer on another host, which is a network namespace, loses its link to Redis."""

import subprocess
from contextlib import contextmanager
from functools import partial

import pytest

from segwright.demo.phantoms import write_phantoms
from segwright_searcher.planning.dense import starting_network
from tests.support.kills import SEARCH, check_search, trials_of
from tests.support.programs import eventually, isolated, program
from tests.support.stack import Stack

pytestmark = pytest.mark.slow

NEAR, FAR = "10.9.0.1", "10.9.0.2"
# On a busy machine, the usual network would leave no time for trials after the cut.
SMALL = {"architecture": starting_network(2, 2).model_dump(mode="json")}
CHEAP = SMALL | {"search": {"perturbations": 3, "iterations": 1}}


def ip(words, inside=()):
    subprocess.run([*inside, program("ip"), *words.split()], check=True)


@contextmanager
def another_host():
    """Yields the words that run a command on it. The namespace and its link end with `holder`."""
    command = [program("unshare"), "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        there = [program("nsenter"), f"--target={holder.pid}", "--net"]
        ip(f"link add near type veth peer name far netns {holder.pid}")
        for link, address, inside in (("near", NEAR, ()), ("far", FAR, there)):
            ip(f"address add {address}/30 dev {link}", inside)
            ip(f"link set {link} up", inside)
        yield there


def ended(stack, id):
    return stack.request("GET", f"/v1/searches/{id}").json()["status"] not in ("queued", "running")


@isolated
def test_a_search_ends_though_a_trainers_link_is_cut_in_mid_trial(tmp_path):
    with another_host() as there, Stack(tmp_path) as stack:
        del stack.local["0.0.0.0"]  # Every address here is the test's own.
        stack.run("dataset", "add", "phantoms", write_phantoms(tmp_path / "phantoms", 6))
        stack.hosts["trainer-2"] = there
        stack.overrides["trainer-2"] = {
            "SEGWRIGHT_BROKER_URL": f"redis://{NEAR}:{stack.redis_port}"
        }
        for name in ("gateway", "searcher"):
            stack.start(name)
        stack.up("redis", "trainer-2")
        post = partial(stack.request, "POST", "/v1/searches")

        def train():
            id = post(json=SEARCH | {"budget": "5s", "search": False, "config": SMALL}).json()["id"]
            eventually(lambda: ended(stack, id), 300, 0.5)
            check_search(stack, id)

        train()  # A worker's first trial is slow, and could use up the search's budget.
        id = post(json=SEARCH | {"budget": "45s", "config": CHEAP}).json()["id"]
        trials = partial(trials_of, stack.home / "searches" / id)
        (cut_short,) = eventually(lambda: [each for each in trials() if each.state == "running"])

        ip("link set near down")
        stack.start("trainer")
        eventually(lambda: ended(stack, id), 300, 0.5)
        assert check_search(stack, id) > 1 and cut_short.attempts == 1
        assert "has started" in stack.log("trainer")
        assert "Redis does not answer" in stack.log("trainer-2")

        stack.stop("trainer")
        ip("link set near up")
        train()
