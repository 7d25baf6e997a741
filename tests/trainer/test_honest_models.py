"""Trainings that once gave a confident wrong model, each on small synthetic bodies."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from safetensors.torch import load_file
from typer.testing import CliRunner

import segwright
from segwright.cli import app
from segwright.demo.phantoms import phantom
from segwright_inference.outputs.pictures.errors import MISSED, WRONG, draw_errors
from segwright_searcher.request import SearchRequest
from segwright_searcher.spec import spec_for
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.io.nifti import write_nifti
from segwright_shared.labels import Label
from segwright_shared.metrics.masks import dice
from segwright_shared.models.inference_config import Postprocessing
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import WEIGHTS
from segwright_trainer.publishing import publication
from segwright_trainer.publishing.postprocessing import choose_postprocessing, harmless_part
from segwright_trainer.publishing.scoring import score_case, summarise
from tests.support.bodies import LEFT, MIDDLE, RIGHT, ball, bodies, body, write_bodies
from tests.support.models import publish_threshold_model, threshold_config
from tests.support.publishing import trained
from tests.support.training import write_dataset

thick_bodies = partial(bodies, thickness_mm=10)


@pytest.fixture
def add(tmp_path):
    def add(cases, names, name="scans", **options):
        return segwright.add_dataset(name, write_bodies(tmp_path / name, cases, names, **options))

    return add


@pytest.fixture
def train(workspace):
    return partial(trained, workspace, dataset="scans", name="model")


@pytest.fixture
def segment(tmp_path):
    def segment(*images, **options):
        for number, image in enumerate(images):
            write_nifti(image, tmp_path / f"new_{number:04}.nii")
        return segwright.segment(sorted(tmp_path.glob("new_*.nii")), model="model", **options)

    return segment


def codes(segmented):
    return {warning.code for warning in segmented.result.warnings}


def organ(number, rng):
    return [(1, ball(MIDDLE, 24, rng))]


def test_new_cases_keep_their_sides_whichever_is_longer(add, train, segment):
    def kidneys(left_mm, right_mm):
        return lambda n, rng: [
            (1, ball(LEFT, (12, left_mm, 22), rng)),
            (2, ball(RIGHT, (12, right_mm, 22), rng)),
        ]

    add(thick_bodies(10, kidneys(20, 15)), ["a", "b"])
    model, _ = train(120)
    assert model.card.facts["Mirroring"] == "In training: none. In segmenting: none."
    image, truth = body(99, kidneys(17, 18), thickness_mm=10)
    mask = segment(image).mask
    assert min(dice(mask == label, truth.data == label) for label in (1, 2)) > 0.8


def test_only_the_lesions_are_counted_and_coded_as_lesions(add, train, segment):
    def parts(number, rng):
        spots = [(2, ball((x, 0, 5), (6, 6, 9), rng)) for x in (-22, 0, 22)[: 1 + number % 3]]
        return [(1, ball(MIDDLE, 36, rng)), *spots]

    options = {"thickness_mm": 10, "brightness": (0, 250, 450)}
    add(bodies(10, parts, **options), ["liver", "lesion"])
    model, _ = train(80)
    image, truth = body(98, parts, **options)
    lesions = segment(image).result.lesions
    assert lesions.count == 3
    assert lesions.volume_ml == pytest.approx(np.sum(truth.data == 2) * truth.voxel_ml, rel=0.25)
    assert [x.category_and_type[1].meaning for x in model.card.method.labels] == [
        "Tissue",
        "Lesion",
    ]


@pytest.mark.parametrize("name", ["tumour", "gland"])
def test_a_filter_that_would_harm_any_label_is_never_a_candidate(add, name, monkeypatch):
    def parts(number, rng):
        others = [(2, ball((x, 30, 5), 6, rng)) for x in (-30, 30) if number == 7]
        return [(1, ball(LEFT, 14, rng)), (2, ball(RIGHT, 20, rng)), *others]

    dataset, tried = add(thick_bodies(10, parts), ["organ", name]), []
    config = threshold_config().replace(labels=dataset.labels)

    class AlwaysBetter:
        lesion_bias = 0

        def __init__(self, config, *_):
            tried.append(config.refinement)

        def beats(self, *_):
            return True

    monkeypatch.setattr("segwright_trainer.publishing.postprocessing._score", AlwaysBetter)
    choose_postprocessing(config, None, dataset, [], lambda: True)
    tried.append(
        harmless_part(
            Postprocessing(components="largest_per_label", box_margin_mm=12), config, dataset
        )
    )
    assert {(x.components, x.unfiltered, x.box_margin_mm) for x in tried} == {
        ("all", (), None),
        ("largest_per_label", (2,), None),
    }


@pytest.mark.parametrize(("patients", "unscored"), [(3, ()), (1, ("tumour",))])
def test_a_label_that_is_unlearnt_or_unscored_is_said_first(
    add, train, segment, patients, unscored
):
    def parts(number, rng):  # The tumour cannot be seen, and so cannot be learnt.
        return organ(number, rng) + [(2, ball((8, 0, 5), 7, rng))] * (number < patients)

    add(thick_bodies(12, parts), ["organ", "tumour"])
    model, _ = train(3)
    assert "tumour" in model.card.scores.unlearnt and model.card.scores.unscored == unscored
    shown = CliRunner().invoke(app, ["models", "show", "model"]).stdout
    assert shown.startswith("Warning: The model has not learnt") and "\ntumour " in shown
    segmented = segment(body(99, organ, thickness_mm=10)[0])
    assert "unlearnt_label" in codes(segmented) and segmented.result.quality.review


def test_versions_are_compared_only_on_patients_whom_neither_has_seen(workspace, add, train):
    add(thick_bodies(10, organ), ["organ"])
    train(1)
    _, notes = train(30, fold=1)
    assert "cannot be compared" in notes[0] and ModelRegistry(workspace).current("model") == 1
    _, notes = train(30)
    assert not notes and ModelRegistry(workspace).current("model") == 3


def test_a_model_of_another_modality_does_not_take_the_name(add, train):
    for name, channel in (("scans", "CT"), ("t2", "T2"), ("same", "ct_venous")):
        add(thick_bodies(4, organ), ["organ"], name, channel=channel)
    first, _ = train(1)
    assert first.card.scores.dice.low is None  # One patient was scored.
    assert "takes T2, not CT" in train(30, dataset="t2")[1][0]
    assert not train(30, dataset="same")[1]


def test_the_card_gives_the_error_of_the_volume_that_users_are_shown(workspace, tmp_path):
    def parts(number, rng):  # The ignored label looks like the lesion, and is twice its size.
        return [(1, ball(LEFT, 16, rng)), (2, ball(RIGHT, (16, 32, 16), rng))]

    (tmp_path / "labels.yaml").write_text("labels: {2: {ignored: true}}")
    folder = write_bodies(tmp_path / "scans", bodies(4, parts), ["lesion", "other"])
    dataset = segwright.add_dataset("scans", folder, tmp_path / "labels.yaml")
    config, datasets = threshold_config().replace(labels=dataset.labels), DatasetRegistry(workspace)

    def runner(image):
        return np.stack([0 * image[0], image[0] - 2, 0 * image[0] - 1])

    scored = [
        score_case(c, *datasets.read_case(dataset, c), config, runner)[0] for c in dataset.cases
    ]
    scores = summarise(scored, config, "test").labels["lesion"]
    assert scores.dice.mean > 0.99 and scores.volume_ratio == pytest.approx(3, rel=0.15)
    assert scores.volume_error_percent.mean == pytest.approx(200, rel=0.2)


def test_a_model_knows_scans_of_its_own_kind_from_others(add, train, segment, tmp_path):
    def pair(number):
        image, mask = body(number, organ, thickness_mm=10)
        return [image, body(number, organ, 10, brightness=(0, 30))[0]], mask

    folder = write_dataset(tmp_path / "s", map(pair, range(12)), {"organ": 1}, ["FLAIR", "T1"])
    segwright.add_dataset("scans", folder)
    train(60)
    for number in range(50, 55):
        (flair, t1), truth = pair(number)
        own = segment(flair, t1)
        assert not own.result.quality.review and not own.result.quality.reasons
        assert own.result.quality.expected_dice == pytest.approx(
            dice(own.mask > 0, truth.data > 0), abs=0.05
        )
    heart = phantom(0)[0]
    for images, code in (
        ((t1, flair), "wrong_kind_of_scan"),
        ((flair, flair), "identical_channels"),
        ((heart, replace(heart, data=heart.data.max() - heart.data)), "wrong_kind_of_scan"),
    ):
        other = segment(*images)
        assert code in codes(other) and other.result.is_implausible
        assert other.result.quality.review and other.result.quality.expected_dice is None


def test_fine_tuning_reports_its_parent_on_the_same_patients(add, train):
    add(thick_bodies(4, organ), ["organ"])
    add([body(n, organ, 10) for n in range(20, 24)], ["organ"], "site", channel="T2")
    parent, _ = train(30)
    card = train(2, dataset="site", base="model", name="tuned")[0].card
    assert card.scores.parent.model == "model:1" and card.training.steps == 32
    assert card.scores.parent.dice.mean == pytest.approx(parent.card.scores.dice.mean, abs=0.05)
    assert card.method.preprocessing.channels[0].contrast == "T2"
    assert card.method.refinement == parent.card.method.refinement


def test_fine_tuning_refuses_labels_in_another_order(workspace, add):
    publish_threshold_model(workspace, labels=("right_ventricle", "left_ventricle"))
    add(thick_bodies(2, lambda n, rng: [(1, ball(LEFT, 14, rng))]), ["LV", "RV"])
    with pytest.raises(segwright.InputError, match="has the labels"):
        spec_for(SearchRequest(dataset="scans", name="x", base="bright"), workspace)


def test_a_failure_after_training_does_not_cost_the_training(add, train, monkeypatch):
    add(thick_bodies(4, organ), ["organ"])

    def fail(*_):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(publication, "export", fail)
        train(30, search="one")
    monkeypatch.setattr(publication.TrainingSession, "trainer", fail)
    card = train(30, search="one")[0].card
    assert card.training.steps == 30 and card.scores.dice.mean > 0.8


def test_a_worst_case_shows_what_was_missed_and_what_was_added():
    image, truth = body(0, organ)
    shifted = replace(truth, data=np.roll(truth.data, 3, axis=0))
    picture = draw_errors(
        replace(image, data=0 * image.data), shifted, truth, [Label(value=1, name="a")]
    )
    last = picture.crop((2 * picture.width // 3, 40, picture.width, picture.height))
    colours = {colour for _, colour in last.getcolors()} - {(0, 0, 0)}
    assert {np.argmax(colour) for colour in colours} == {np.argmax(WRONG), np.argmax(MISSED)}


def test_fine_tuning_keeps_what_the_parent_knew(workspace, add, train, segment):
    """The parent knows a bright and a dark organ, and the site's scans have only bright ones."""

    def scan(number, brightness):
        return body(number, organ, 10, (300, brightness))

    add([scan(n, (300, 30)[n % 2]) for n in range(10)], ["organ"])
    site = add([scan(n, 300) for n in range(20, 23)], ["organ"], "site")
    train(80)
    same = spec_for(SearchRequest(dataset="scans", name="x", base="model"), workspace)
    other = spec_for(SearchRequest(dataset="site", name="x", base="model"), workspace)
    assert same.plan.recipe.rehearsal is None
    assert other.plan.recipe.rehearsal.most_steps == 100 * len(site.patients)

    parent, (tuned, _) = (
        ModelRegistry(workspace).get("model"),
        train(60, dataset="site", base="model"),
    )
    before, after = (load_file(model.folder / WEIGHTS) for model in (parent, tuned))
    assert all(
        before[key].equal(after[key]) == ("running" in key) for key in before if before[key].ndim
    )
    ModelRegistry(workspace).promote("model", tuned.card.version)
    image, truth = scan(40, 30)
    assert dice(segment(image).mask > 0, truth.data > 0) > 0.9
