import errno
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from segwright_shared.errors import CancelledError, InputError, SegwrightError
from segwright_shared.queue import work as attempts
from segwright_shared.queue.work import MAX_ATTEMPTS, Attempt, Work
from segwright_shared.records import StoredRecord


class Answer(StoredRecord):
    value: int


@pytest.fixture
def work(workspace):
    (workspace.root / "work").mkdir()
    return Work.at("work")


def raising(error):
    def function():
        raise error

    return function


def claimed_elsewhere(work, silent_s):
    path = work.folder / "attempts" / "1"
    Attempt(host="another-machine", pid=1).write(path)
    os.utime(path, (time.time() - silent_s,) * 2)


def test_of_many_workers_exactly_one_runs_the_work(work):
    ran, together = [], threading.Barrier(8)

    def compete(number):
        together.wait()
        Work(work.folder).perform(lambda: ran.append(number) or Answer(value=number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(compete, range(8)))
    assert ran == [work.result(Answer).value]
    assert work.state == "done"


def test_states_in_order(work):
    seen = [work.state]
    work.perform(lambda: seen.append(work.state) or Answer(value=1))
    assert [*seen, work.state] == ["queued", "running", "done"]


def test_a_refusal_fails_at_once_with_its_message(work):
    work.perform(raising(InputError("No slices.")))
    assert (work.state, work.error, work.outcome.refused) == ("failed", "No slices.", True)


@pytest.mark.parametrize(
    ("error", "told"),
    [
        (KeyError("Doe^Jane"), "unexpected KeyError"),
        (MemoryError(), "not enough memory"),
        (OSError(errno.ENOSPC, "No space"), "disk is full"),
    ],
)
def test_a_crash_is_tried_a_bounded_number_of_times(work, error, told):
    for _ in range(MAX_ATTEMPTS + 2):
        work.perform(raising(error))
    assert (work.state, work.attempts) == ("failed", MAX_ATTEMPTS)
    assert told in work.error
    assert "Doe" not in work.error


def test_tries_that_made_progress_do_not_count(work):
    def checkpoint_then_crash():
        work.note_progress()
        raise RuntimeError

    for _ in range(MAX_ATTEMPTS + 2):
        work.perform(checkpoint_then_crash)
    work.perform(lambda: Answer(value=7))
    assert work.result(Answer).value == 7


def test_reopened_work_has_all_its_tries_again(work):
    for _ in range(2):
        for _ in range(MAX_ATTEMPTS):
            assert work.state == "queued"
            work.perform(raising(RuntimeError()))
        assert work.state == "failed"
        work.reopen()


@pytest.mark.parametrize(
    ("silent_s", "state"), [(1, "running"), (attempts.HEARTBEAT_TIMEOUT_S + 1, "done")]
)
def test_another_machine_keeps_its_claim_while_its_heart_beats(work, silent_s, state):
    claimed_elsewhere(work, silent_s)
    work.perform(lambda: Answer(value=1))
    assert work.state == state


def test_cancelling_stops_a_loop_that_polls(work):
    def loop():
        Work(work.folder).cancel()
        work.check_cancelled()
        pytest.fail("went on")

    work.perform(loop)
    assert work.state == "cancelled"


def test_a_superseded_attempt_stops_and_the_first_result_stands(work):
    def stalled():
        os.utime(work.folder / "attempts" / "1", (0, 0))
        Work(work.folder).perform(lambda: Answer(value=2))
        with pytest.raises(CancelledError):
            work.check_cancelled()
        return Answer(value=1)

    work.perform(stalled)
    work.cancel()
    assert work.result(Answer).value == 2


@pytest.mark.parametrize("path", ["/etc", "../elsewhere", "jobs/../../x"])
def test_a_task_cannot_name_a_folder_outside_the_workspace(path):
    with pytest.raises(SegwrightError, match="outside"):
        Work.at(path)
