"""Cross-validation, with trainings of a few steps on workers in threads."""

import csv
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest

import segwright
from segwright_inference.graphs.ensemble import ensemble_graph
from segwright_inference.runtimes.onnx_runtime import onnx_runner
from segwright_searcher.planning.dense import starting_network
from segwright_searcher.request import SearchRequest
from segwright_searcher.service import run_search
from segwright_searcher.store import SearchStore
from segwright_shared.datasets.register import add_dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import SegwrightError
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.work import Work
from segwright_shared.training.tasks import Publication
from segwright_shared.workspace.paths import ONNX, TRIAL_REQUEST
from segwright_shared.workspace.services import registered
from segwright_trainer import tasks
from segwright_trainer.networks.weights import build_network
from segwright_trainer.publishing import folds
from segwright_trainer.publishing.export import export
from tests.support.models import threshold_config
from tests.support.plain_mdgru import architecture
from tests.support.training import phantom_cases, write_dataset

TASKS = {"first": tasks.trial, "fold": tasks.fold, "final": tasks.pooling}


@pytest.fixture
def searches(workspace, tmp_path):
    folder = write_dataset(tmp_path / "scans", phantom_cases(10), {"a": 1, "b": 2, "c": 3})
    add_dataset(DatasetRegistry(workspace), "phantoms", folder)
    return SearchStore(workspace)


def request(steps=3, **options):
    config = {"recipe": {"steps": steps, "batch_size": 2}, "architecture": starting_network(2, 2)}
    fields = {"dataset": "phantoms", "name": "ring", "fold": "all", "search": False, "budget": 600}
    return SearchRequest(config=config, **fields | options)


@contextmanager
def workers(searches, count):
    """One thread stands for so many registered workers."""
    stop, workspace = threading.Event(), searches.workspace

    def work():
        while not stop.wait(0.01):
            for folder in sorted(workspace.searches.glob("*/trials/[!.]*")):
                if not Work(folder).has_ended:
                    TASKS[folder.name.split("-")[0]](workspace.relative(folder))

    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(registered(workspace, "training-worker"))
        (thread := threading.Thread(target=work)).start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        yield


def run(searches, request, count=1):
    id = (searches.interrupted(request) or searches.submit([request])[0]).id
    with workers(searches, count):
        run_search(searches, id)
    return searches.get(id), searches.work(id).folder / "trials"


def test_an_ensemble_is_the_folds_average_and_has_their_pooled_scores(searches, tmp_path):
    done, trials = run(searches, request(30, ensemble=True), count=3)
    model = ModelRegistry(searches.workspace).get("ring")
    scores, training = model.card.scores, model.card.training
    assert (done.model, scores.patients, len(scores.folds)) == ("ring:1", 10, 5)
    assert (training.networks, len(training.seen)) == (5, 10)
    assert scores.dice.mean == pytest.approx(np.mean(scores.folds), abs=1e-3)

    image = np.random.default_rng(0).normal(size=(3, 2, 16, 24)).astype(np.float32)
    image = image[: model.card.method.preprocessing.network_channels]
    members = [onnx_runner(trials / f"fold-{n}/model" / ONNX)(image) for n in range(5)]
    assert np.allclose(onnx_runner(model.onnx)(image), np.mean(members, axis=0), atol=1e-4)

    again = segwright.evaluate(done.out_of_fold, tmp_path / "scans/labelsTr")
    assert again["dice"] == pytest.approx(scores.dice.mean, abs=1e-3)
    with Path(done.out_of_fold, "scores.csv").open() as file:
        assert [row["fold"] for row in csv.DictReader(file)] == list("0011223344")

    # Three workers need two rounds. These folds end early, and leave the rest to the second.
    seconds = [Publication.read(trials / f"fold-{n}" / TRIAL_REQUEST).seconds for n in range(5)]
    assert all(280 < s < 300 for s in seconds[:3]) and all(500 < s < 600 for s in seconds[3:])

    worse, _ = run(searches, request(1))
    assert "on 10 patient(s), so ring:1 keeps the name" in worse.notes[-1]


def test_a_failure_costs_no_trained_fold_and_the_model_is_fold_0s(searches, monkeypatch):
    def fail(*_):
        raise SegwrightError("It broke.")

    with monkeypatch.context() as patch:
        patch.setattr(folds, "write_csv", fail)
        failed, trials = run(searches, request())
    assert "weights are kept" in failed.error
    done, _ = run(searches, request())
    assert (done.id, done.status) == (failed.id, "done")
    assert {Work(fold).attempts for fold in trials.glob("fold-*")} == {1}
    model = ModelRegistry(searches.workspace).get("ring")
    assert onnx.load(model.onnx).graph == onnx.load(trials / "fold-0/model" / ONNX).graph
    assert (model.card.scores.patients, len(model.card.training.seen)) == (10, 8)


def test_recurrent_networks_make_an_ensemble_too(tmp_path):
    config = threshold_config(architecture=architecture((4,), (), 3))
    paths = [tmp_path / f"{n}.onnx" for n in range(2)]
    for path in paths:
        export(build_network(config, False), config, path)
    onnx.save(ensemble_graph(paths), tmp_path / "both.onnx")
    image = np.random.default_rng(0).normal(size=(1, 4, 5, 6)).astype(np.float32)
    expected = np.mean([onnx_runner(path)(image) for path in paths], axis=0)
    assert np.allclose(onnx_runner(tmp_path / "both.onnx")(image), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"ensemble": True}, "Add --fold all"), ({"fold": "every"}, "from 0 to 4, or all")],
)
def test_options_that_make_no_sense_are_refused(searches, options, message):
    with pytest.raises(segwright.InputError, match=message):
        segwright.train("phantoms", "ring", **options)
