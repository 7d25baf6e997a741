"""Whole searches, with a worker in a thread that answers trials from a known objective."""

import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from segwright_searcher.request import SearchRequest, seconds
from segwright_searcher.run import SearchRun
from segwright_searcher.service import run_search
from segwright_searcher.store import SearchStore
from segwright_shared.errors import InputError, SegwrightError
from segwright_shared.queue.work import MAX_ATTEMPTS, Work
from segwright_shared.training.tasks import (
    Publication,
    PublicationResult,
    Trained,
    Trial,
    TrialResult,
)
from segwright_shared.workspace.paths import TRIAL_REQUEST
from tests.support.models import publish_threshold_model
from tests.support.programs import eventually
from tests.support.training import add_phantoms


@pytest.fixture
def searches(workspace, tmp_path):
    add_phantoms(workspace, tmp_path)
    return SearchStore(workspace)


def submit(searches, search=None, **options):
    config = {"search": {"iterations": 3, **(search or {})}}
    request = SearchRequest(dataset="phantoms", name="found", config=config, **options)
    return searches.submit([request])[0].id


@contextmanager
def worker(searches, id, dice):
    """Yields the requests that it has answered, by name."""
    answered, stop = {}, threading.Event()

    def answer(folder):
        if folder.name == "final":
            answered["final"] = Publication.read(folder / TRIAL_REQUEST)
            publish_threshold_model(searches.workspace, "found")
            return PublicationResult(model="found:1")
        trial = answered[folder.name] = Trial.read(folder / TRIAL_REQUEST)
        steps = trial.plan.recipe.steps or 100
        return TrialResult(
            dice=dice(folder.name, trial.plan),
            steps=steps,
            training_s=steps / 100,
            total_s=steps / 100,
            worker="one",
            latency_s=trial.plan.gmac,
        )

    def work():
        while not stop.wait(0.01):
            for folder in searches.work(id).folder.glob("trials/[!.]*"):
                if not Work(folder).has_ended:
                    Work(folder).perform(lambda folder=folder: answer(folder))

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield answered
    finally:
        stop.set()
        thread.join()


def run(searches, id, dice):
    with worker(searches, id, dice) as answered:
        run_search(searches, id)
    return searches.get(id), answered


def test_width_that_buys_no_accuracy_is_given_up(searches):
    id = submit(searches)
    search, requests = run(searches, id, lambda name, plan: 0.9)
    assert (search.status, search.model, search.iterations_done) == ("done", "found:1", 3)
    assert search.trials_done == len(requests) - 1
    assert requests["final"].plan.gmac < 0.3 * searches.spec(id).plan.gmac
    assert requests["final"].initial_weights.endswith("002-policy/weights.safetensors")
    policies = [trial for name, trial in requests.items() if name.endswith("policy")]
    assert requests["final"].inherited.steps == 100 + sum(t.plan.recipe.steps for t in policies)
    second = [trial for name, trial in requests.items() if name.startswith("001-0")]
    assert len({(t.seed, t.initial_weights, t.plan.recipe) for t in second}) == 1
    assert second[0].initial_weights.endswith("000-policy/weights.safetensors")


def test_a_search_that_does_not_beat_its_start_publishes_the_start(searches):
    id = submit(searches)
    search, requests = run(searches, id, lambda name, plan: 0.99 if "control" in name else 0.9)
    assert (requests["final"].plan, search.iterations_done) == (searches.spec(id).plan, 2)
    assert "did not beat its starting network" in search.notes[0]


def test_no_saving_is_worth_a_real_loss(searches):
    def dice(name, plan):
        return 0.894 if name == "002-policy" else 0.9

    _, requests = run(searches, submit(searches), dice)
    assert requests["final"].initial_weights.endswith("001-policy/weights.safetensors")


def test_waiting_for_a_busy_worker_does_not_spend_the_budget(searches, monkeypatch):
    monkeypatch.setattr("segwright_searcher.run.WORKER_START_S", 0.01)
    monkeypatch.setattr("segwright_searcher.run.REQUEUE_EVERY_S", 0.01)
    id = submit(searches, budget="10m")
    thread = threading.Thread(target=run_search, args=(searches, id))
    thread.start()
    eventually(lambda: "waiting for a worker" in searches.get(id).stage)
    time.sleep(0.5)
    before_s = searches.get(id).seconds_left
    time.sleep(1)
    after_s = searches.get(id).seconds_left
    searches.cancel(id)
    thread.join()
    assert after_s > before_s - 0.7


def test_a_latency_limit_narrows_only_as_far_as_it_must(searches):
    start = searches.spec(submit(searches)).plan.gmac
    id = submit(searches, {"iterations": 5}, max_latency=0.6 * start)
    _, requests = run(searches, id, lambda name, plan: 0.9 + 0.01 * np.log2(plan.gmac / start))
    assert 0.5 * start < requests["final"].plan.gmac <= 0.6 * start


def test_a_failed_trial_fails_alone_with_the_lowest_reward(searches):
    def dice(name, plan):
        if name == "000-004":
            raise SegwrightError("Training diverged.")
        return 0.9

    search, _ = run(searches, submit(searches), dice)
    first = search.trials[:9]
    assert search.status == "done"
    assert [trial.error for trial in first].count(None) == 8
    assert (first[4].dice, first[4].reward) == (None, min(trial.reward for trial in first))


def test_a_search_fails_with_the_reason_when_nothing_trains(searches):
    def dice(name, plan):
        raise SegwrightError("The GPU ran out of memory.")

    search, _ = run(searches, submit(searches), dice)
    assert (search.status, search.error) == ("failed", "The GPU ran out of memory.")


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_an_interrupted_search_resumes_to_the_same_end(searches, monkeypatch, preset):
    def dice(name, plan):
        return 0.9 + 0.01 * np.log(plan.gmac)

    settings = {"perturbations": 6}
    expected, _ = run(searches, submit(searches, settings, preset=preset), dice)
    id, ensure_queued = submit(searches, settings, preset=preset), Work.ensure_queued

    def interrupted(work, task):
        if work.folder.name == "001-003":
            raise KeyboardInterrupt
        ensure_queued(work, task)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Work, "ensure_queued", interrupted)
        run(searches, id, dice)
    assert searches.interrupted(searches.spec(id).request).id == id
    resumed, repeated = run(searches, id, dice)
    assert not any(name.startswith("000") for name in repeated)
    assert (resumed.winner, resumed.trials) == (expected.winner, expected.trials)
    assert resumed.trials_done == expected.trials_done


def test_a_search_that_always_kills_its_searcher_fails_and_frees_the_queue(searches, monkeypatch):
    def kill(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(SearchRun, "publish", kill)
    doomed, next_one = submit(searches), submit(searches)
    for _ in range(MAX_ATTEMPTS):
        with pytest.raises(KeyboardInterrupt):
            run(searches, doomed, lambda name, plan: 0.9)
    with suppress(KeyboardInterrupt):  # The first try ran the trials, so it did not count.
        run_search(searches, doomed)
    run_search(searches, doomed)
    assert "died 5 times" in searches.get(doomed).error and searches.waiting() == [next_one]


def test_the_paper_preset_trains_42_trials_from_scratch_as_the_paper_does(searches):
    id = submit(searches, {"iterations": 1}, preset="paper")
    search, requests = run(searches, id, lambda name, plan: 0.5)
    final, epoch = requests.pop("final"), searches.spec(id).steps_per_epoch
    assert len(requests) == search.trials_done == 42
    for trial in requests.values():
        recipe = trial.plan.recipe
        assert (trial.initial_weights, trial.validations, trial.validation_steps) == (
            None,
            5,
            epoch,
        )
        assert (recipe.optimizer, recipe.learning_rate, recipe.steps) == ("adam", 1e-4, 50 * epoch)
        assert (recipe.dice_loss, recipe.augmentation.share) == (False, 0)
    assert final.plan.method.architecture == search.start  # Every group tied, so it stayed.
    assert final.plan.recipe.augmentation.scale == (1.3, 1.5)


def test_cancelling_ends_the_search_and_its_trials(searches):
    id = submit(searches)
    thread = threading.Thread(target=run_search, args=(searches, id))
    thread.start()
    start = Work(searches.work(id).folder / "trials" / "start")
    while not start.folder.exists():
        time.sleep(0.01)
    assert searches.cancel(id).status == "cancelled"
    thread.join()
    assert (start.state, searches.get(id).status, searches.waiting()) == ("cancelled",) * 2 + ([],)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": "absent"}, "no dataset"),
        ({"name": "../up"}, "cannot be a name"),
        ({"fold": 5}, "folds 0 to 4"),
        ({"refit": True}, "--from MODEL --refit"),
        ({"base": "bright"}, "has the labels"),
        ({"config": {"recipe": {"learning_rat": 1}}}, "learning_rat"),
        ({"config": {"recipe": {"sample_shapes": [[1, 50, 64]]}}}, "multiples of"),
    ],
)
def test_a_batch_with_a_bad_request_queues_nothing(searches, options, message):
    publish_threshold_model(searches.workspace)
    good = {"dataset": "phantoms", "name": "found"}
    with pytest.raises(InputError, match=message):
        searches.submit([SearchRequest(**good), SearchRequest(**good | options)])
    assert searches.all() == []


def test_durations():
    assert [seconds(text) for text in ("90s", "30M", "1h 30m", "0.5h", "200ms")] == [
        90,
        1800,
        5400,
        1800,
        0.2,
    ]
    for text in ("30", "m", "-5m", "5 parsecs"):
        with pytest.raises(ValueError, match="not a duration"):
            seconds(text)


def test_a_search_that_failed_after_its_training_is_taken_up_again(searches):
    id = submit(searches, {"iterations": 1})
    final, request = Work(searches.work(id).folder / "trials/final"), searches.spec(id).request
    Trained().write(final.folder / "trained.json")
    final.fail("There is not enough memory.")
    search, _ = run(searches, id, lambda name, plan: 0.9)
    assert search.status == "failed" and "The trained weights are kept" in search.error
    assert searches.interrupted(request).status == final.state == "queued"
