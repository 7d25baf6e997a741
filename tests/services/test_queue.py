"""Real workers, on the workspace's own queue and on Redis."""

import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import redis
from kombu.exceptions import OperationalError

from segwright_shared.queue.broker import LISTING_LIFE_S, TRAINING, broker
from segwright_shared.queue.work import MAX_ATTEMPTS
from tests.support.chores import TASK, Done, chore, runs, worker
from tests.support.programs import eventually, free_port, program


class Redis:
    def __init__(self):
        self.port = free_port()
        self.client = redis.Redis("127.0.0.1", self.port)

    def start(self):
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        self.process = subprocess.Popen([*command, "--save", ""], stdout=subprocess.PIPE)
        next(line for line in self.process.stdout if b"Ready to accept" in line)

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def server(monkeypatch):
    server = Redis()
    server.start()
    monkeypatch.setenv("SEGWRIGHT_BROKER_URL", f"redis://127.0.0.1:{server.port}/0")
    yield server
    server.kill()


@pytest.fixture(params=["folder", "redis"])
def any_broker(request):
    if request.param == "redis":
        request.getfixturevalue("server")


def tend_until(works, condition):
    def ensure_queued():
        for work in works:
            work.ensure_queued(TASK)
        return condition()

    eventually(ensure_queued)


def finish(*works):
    tend_until(works, lambda: all(work.has_ended for work in works))


def test_two_workers_share_work_and_a_busy_one_holds_none_back(workspace, any_broker):
    long = chore(workspace, until="go")
    short = [chore(workspace) for _ in range(20)]
    with worker(), worker():
        tend_until([long], lambda: runs(long))
        finish(*short)
        (long.folder / "go").touch()
        finish(long)
    assert [len(runs(work)) for work in (long, *short)] == [1] * 21
    assert long.result(Done).pid not in {work.result(Done).pid for work in short}


def test_tending_does_not_flood_a_long_queue(workspace, server):
    works = [chore(workspace) for _ in range(10)]
    until = time.monotonic() + 1.5 * LISTING_LIFE_S
    tend_until(works, lambda: time.monotonic() > until)
    assert server.client.llen(TRAINING) == 10


def test_a_killed_workers_work_passes_to_another(workspace, any_broker):
    work = chore(workspace, until="go")
    with worker():
        tend_until([work], lambda: runs(work))
    (work.folder / "go").touch()
    with worker() as second:
        finish(work)
    assert work.result(Done).pid == second.pid


def test_work_outlives_redis_being_down_and_coming_back_empty(workspace, server):
    first, lost, late = (chore(workspace, until="go") for _ in range(3))
    with worker():
        tend_until([first, lost], lambda: runs(first))
        server.kill()
        time.sleep(LISTING_LIFE_S)
        late.ensure_queued(TASK)
        server.start()
        for work in (first, lost, late):
            (work.folder / "go").touch()
        finish(first, lost, late)
    assert [len(runs(work)) for work in (first, lost, late)] == [1, 1, 1]


def test_a_worker_that_finishes_while_redis_is_down_takes_more_work(workspace, server):
    first = chore(workspace, until="go")
    with worker():
        tend_until([first], lambda: runs(first))
        server.kill()
        (first.folder / "go").touch()
        eventually(lambda: first.has_ended)
        time.sleep(0.5)  # For it to try to acknowledge the task.
        server.start()
        finish(second := chore(workspace))
    assert second.state == "done"


def test_long_work_is_not_redelivered_and_not_run_twice_if_it_is_sent_again(workspace, server):
    long, probe = chore(workspace, until="go"), chore(workspace)
    with worker():
        tend_until([long], lambda: runs(long))
        assert not server.client.exists("unacked")  # What the visibility timeout restores from.
        path = str(long.folder.relative_to(workspace.root))
        broker(workspace).app.send_task(TASK, [path], queue=TRAINING)
        with worker():
            finish(probe)
            assert not broker(workspace).waiting(TRAINING)
            (long.folder / "go").touch()
            finish(long)
    assert len(runs(long)) == 1


def test_work_that_always_kills_its_worker_fails_alone(workspace):
    deadly, harmless = chore(workspace, die=True), chore(workspace)
    while not (deadly.has_ended and harmless.has_ended):
        with worker() as process:
            tend_until(
                [deadly, harmless],
                lambda: process.poll() or (deadly.has_ended and harmless.has_ended),
            )
    assert len(runs(deadly)) == MAX_ATTEMPTS
    assert (deadly.state, harmless.state) == ("failed", "done")
    assert "died" in deadly.error


def test_cancelled_work_that_never_polls_loses_its_process(workspace):
    work = chore(workspace, until="never")
    with worker() as process:
        tend_until([work], lambda: runs(work))
        work.cancel()
        assert eventually(process.poll) == -9


def test_a_cuda_error_ends_its_worker_and_the_next_does_the_work(workspace):
    plain, sticky = (chore(workspace, error=text) for text in ("A bug", "CUDA error: misaligned"))
    with worker() as process:
        finish(plain)
        tend_until([sticky], process.poll)
    with worker() as second:
        finish(sticky)
    assert (runs(plain), runs(sticky)) == ([process.pid] * 2, [process.pid, second.pid])


def test_a_frozen_redis_holds_up_no_caller(workspace, server):
    first, second = chore(workspace), chore(workspace)
    first.ensure_queued(TASK)
    server.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(1) as pool:
        try:
            send = partial(broker(workspace).app.send_task, TASK, ["x"], queue="x", retry=False)
            assert isinstance(pool.submit(send).exception(timeout=60), OperationalError)
            pool.submit(second.ensure_queued, TASK).result(timeout=60)
        finally:
            server.process.send_signal(signal.SIGCONT)


def test_a_pickled_task_is_never_loaded(workspace, server, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "loaded"), "w")

    broker(workspace).app.send_task(TASK, [Trap()], queue=TRAINING, serializer="pickle")
    with worker():
        eventually(lambda: server.client.llen(TRAINING) == 0)
        finish(chore(workspace))
    assert not (tmp_path / "loaded").exists()
