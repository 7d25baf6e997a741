"""Final trainings of a few steps, performed without a queue."""

from functools import partial

import numpy as np
import onnx
import pytest

import segwright
from segwright.demo.phantoms import phantom
from segwright_shared.datasets.splits import split
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.nifti import write_nifti
from segwright_shared.io.study import Study
from segwright_shared.metrics.masks import dice
from segwright_shared.models.files import cpu_graph
from segwright_shared.models.inference_config import Postprocessing
from segwright_shared.models.registry import ModelRegistry
from segwright_trainer.publishing.postprocessing import ValidationScore, choose_postprocessing
from tests.support.models import threshold_config
from tests.support.publishing import trained
from tests.support.training import add_phantoms


@pytest.fixture
def dataset(workspace, tmp_path):
    return add_phantoms(workspace, tmp_path)


@pytest.fixture
def train(workspace, dataset):
    return partial(trained, workspace, dataset="phantoms", name="ring")


def test_the_life_of_a_model(workspace, dataset, train, tmp_path):
    first, _ = train(50)
    scores, tested = first.card.scores, split(dataset, 0).test
    assert (scores.split, scores.patients) == ("test", 2)
    assert scores.dice.low <= scores.dice.mean <= scores.dice.high
    assert scores.dice.mean > 0.75
    assert not {case.digest for case in tested} & set(first.card.training.seen)
    assert (first.folder / "cases" / "0.png").exists()

    worst = scores.cases[0]
    image, truth = phantom(int(worst.case.removeprefix("phantom")))
    write_nifti(image, tmp_path / "image.nii.gz")
    served = segwright.segment(tmp_path / "image.nii.gz", model="ring")
    found = np.mean([dice(served.mask == n, truth.data == n) for n in (1, 2, 3)])
    assert found == pytest.approx(worst.dice, abs=1e-4)

    worse, notes = train(1)
    assert (worse.card.version, ModelRegistry(workspace).current("ring")) == (2, 1)
    assert "ring:1 keeps the name" in notes[0]

    refit, _ = train(2, base="ring", refit=True)
    run = ModelRegistry(workspace).get("ring:1").card.training.search
    assert refit.card.scores == scores.replace(source=run)
    assert run in refit.card.notes[-1]
    assert (refit.card.training.patients, ModelRegistry(workspace).current("ring")) == (10, 3)
    assert refit.card.training.steps == 52
    assert "no part in training" in first.card.facts["Scored on"]
    assert "no part in training" not in refit.card.facts["Scored on"]
    assert refit.card.training.command.count("segwright train") == 2

    _, notes = train(1)
    assert "cannot be compared on any patient whom neither has seen" in notes[0]

    tuned, _ = train(2, base="ring")
    assert tuned.card.scores.split == "training"
    assert "already learnt" in tuned.card.notes[0]


def test_an_attempt_that_died_after_publishing_publishes_no_second_version(workspace, train):
    assert [train(1, search="same")[0].card.version for _ in range(2)] == [1, 1]


def test_an_mdgru_from_few_patients_says_that_its_scores_are_validation_scores(
    workspace, train, tmp_path
):
    add_phantoms(workspace, tmp_path, "few", patients=3)
    model, _ = train(2, dataset="few", network="mdgru")
    assert (model.card.method.architecture.kind, model.card.scores.split) == ("mdgru", "validation")
    assert "validation scores" in model.card.notes[0]


def test_mirroring_can_make_up_for_a_box_that_lost_accuracy(dataset, monkeypatch):
    def quality(method, *_):
        refinement = method.refinement
        gains = refinement.components == "largest", refinement.mirrored
        dice = 0.9 + 0.005 * sum(gains) - 0.002 * bool(refinement.box_margin_mm)
        return ValidationScore(np.array([dice]), 0)

    monkeypatch.setattr("segwright_trainer.publishing.postprocessing._score", quality)
    small = dataset.replace(cases=[case.replace(extent_mm=(8, 8, 8)) for case in dataset.cases])
    assert chosen(small, [], []) == Postprocessing(
        components="largest", box_margin_mm=12, mirrored=True
    )


def chosen(dataset, bright_parts, true_parts, **method):
    image, truth = np.zeros((64, 64, 6), np.float32), np.zeros((64, 64, 6), np.uint8)
    for array, parts in ((image, bright_parts), (truth, true_parts)):
        for part in parts:
            array[part] = 1
    affine = np.diag([1.0, 1, 5, 1])
    cases = [(Study([Volume(image, affine)]), Volume(truth, affine))]

    def network(patch):
        return np.stack([np.zeros_like(patch[0]), 0.5 * np.sign(patch[0] - 1)])

    return choose_postprocessing(
        threshold_config(**method), network, dataset, cases, lambda: True
    ).refinement


def test_refinement_is_used_only_where_it_pays(dataset):
    organ, speck = np.s_[10:30, 10:30], np.s_[50:54, 50:54, 2]
    assert chosen(dataset, [organ, speck], [organ]).components == "largest"
    assert chosen(dataset, [organ, speck], [organ, speck]) == Postprocessing()


def test_no_gain_in_dice_is_worth_a_small_lesion(dataset):
    large, small = np.s_[10:30, 10:30], np.s_[50, 50, 2]
    noise = np.s_[40:60:3, 2:30:3, :]
    assert chosen(dataset, [large, small, noise], [large, small]) != Postprocessing()
    assert (
        chosen(dataset, [large, small, noise], [large, small], kind="lesions") == Postprocessing()
    )


@pytest.mark.parametrize(("loss", "precision"), [(0.0005, "int8"), (0.002, "float32")])
def test_int8_is_served_only_if_it_loses_little_in_a_refit_too(train, monkeypatch, loss, precision):
    def quality(config, *_):
        return ValidationScore(np.array([0.9 - loss * (config.precision == "int8")]), 0)

    monkeypatch.setattr("segwright_trainer.publishing.postprocessing._score", quality)
    for model, _ in (train(1), train(1, base="ring", refit=True)):
        operators = {node.op_type for node in onnx.load(cpu_graph(model.onnx)).graph.node}
        assert model.card.method.precision == precision
        assert ("QLinearConv" in operators) == (precision == "int8")


def test_an_int8_model_travels_in_one_onnx_file(train, workspace, monkeypatch, tmp_path):
    lossless = ValidationScore(np.array([0.9]), 0)
    monkeypatch.setattr("segwright_trainer.publishing.postprocessing._score", lambda *_: lossless)
    model, _ = train(1)
    segwright.export_model(model.card.reference, tmp_path / "model.onnx")
    assert segwright.import_model(tmp_path / "model.onnx", "theirs").method.precision == "int8"
    ours, theirs = (
        onnx.load(cpu_graph(each.onnx)) for each in (model, ModelRegistry(workspace).get("theirs"))
    )
    assert theirs.graph == ours.graph
