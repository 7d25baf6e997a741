"""Plans for large scans, and a cascade from its plan to its masks."""

import numpy as np
import pytest

from segwright_inference.pipeline import segment_study
from segwright_inference.runtimes.loading import load_runner
from segwright_inference.stopwatch import Stopwatch
from segwright_searcher.planning import scale
from segwright_searcher.planning.dense import DensePlanner
from segwright_shared.channels import Intensities
from segwright_shared.datasets.dataset import Parts
from segwright_shared.datasets.register import add_dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.metrics.masks import label_dice
from segwright_shared.models.preprocessing import Grid, preprocess
from segwright_trainer.publishing import postprocessing
from segwright_trainer.publishing.schedule import Schedule
from tests.support.large_scans import ct_phantom, write_ct_phantoms
from tests.support.publishing import trained
from tests.support.training import default_plan

BODY = {"shape": (64, 64, 96), "spacing_mm": (4, 4, 4), "organs": 2, "share": 0.5}


@pytest.fixture
def dataset(workspace, tmp_path):
    folder = write_ct_phantoms(tmp_path / "bodies", 5, **BODY)
    return add_dataset(DatasetRegistry(workspace), "bodies", folder)


def whole_bodies(dataset, thickness_mm=12, extent_mm=(200, 200, 200), parts=1, kind="organ"):
    """As if its scans were 512 x 512 x 600."""
    changes = {
        "shape": (600, 512, 512),
        "spacing_mm": (1, 0.8, 0.8),
        "extent_mm": extent_mm,
        "thickness_mm": {1: 20, 2: thickness_mm},
        "parts": {1: Parts(count=1, minor_share=0), 2: Parts(count=parts, minor_share=0)},
    }
    return dataset.replace(
        cases=[case.replace(**changes) for case in dataset.cases],
        labels=[dataset.labels[0], dataset.labels[1].replace(kind=kind)],
    )


@pytest.mark.parametrize(
    ("anatomy", "spacing_mm", "coarse_factor"),
    [
        ({}, (2, 2, 2), 3),
        ({"thickness_mm": 3}, (1.5, 1.5, 1.5), 2),
        ({"thickness_mm": 1}, (1, 0.8, 0.8), 1),
        ({"extent_mm": (60, 60, 60)}, (1, 0.8, 0.8), 3),
        ({"extent_mm": (560, 300, 360)}, (2, 2, 2), 1),
        ({"parts": 12}, (2, 2, 2), 1),
        ({"kind": "lesions"}, (1, 0.8, 0.8), 1),
    ],
    ids=["organs", "vessel", "membrane", "small organ", "everywhere", "many parts", "lesions"],
)
def test_the_plan_follows_the_anatomy(dataset, anatomy, spacing_mm, coarse_factor):
    config = DensePlanner().config(whole_bodies(dataset, **anatomy))
    assert (config.preprocessing.spacing_mm, config.coarse_factor) == (spacing_mm, coarse_factor)


def test_a_sample_of_a_large_scan_holds_its_context(dataset):
    plan = default_plan(whole_bodies(dataset))
    sides_mm = np.multiply(plan.recipe.sample_shapes[0], plan.method.preprocessing.spacing_mm)
    assert sides_mm.min() >= scale.CONTEXT_MM


def test_bone_among_the_labels_leaves_soft_tissues_their_contrast(dataset):
    with_bone = Intensities(low=-500, high=2000, mean=250, deviation=430)
    dataset = dataset.replace(channels=[dataset.channels[0].replace(intensities=with_bone)])
    steps = DensePlanner().config(dataset).preprocessing
    scan = Volume(np.array([[[-400, -100, 50, 700, 1500]]]), np.diag([4, 4, 4, 1]))
    values = preprocess([scan.data], Grid.of(scan, steps), steps).ravel()
    assert (np.diff(values) > 0).all()
    assert values[2] - values[1] > 1


@pytest.fixture
def large(dataset, monkeypatch):
    """The planner takes these small scans for large ones."""
    monkeypatch.setattr(scale, "CASCADE_VOXELS", 1e5)
    monkeypatch.setattr(scale, "SAMPLE_SIDES", {3: (32, 32)})


@pytest.mark.parametrize(
    ("loss", "has_time", "is_used"), [(0.0005, True, True), (0.002, True, False), (1, False, True)]
)
def test_a_cascade_is_used_unless_validation_finds_that_it_loses(
    workspace, large, monkeypatch, loss, has_time, is_used
):
    def quality(config, runner, cases, score=postprocessing._score):
        dice = 0.9 - loss * bool(config.refinement.box_margin_mm)
        return score(config, runner, [])._replace(dice=np.array([dice]))

    monkeypatch.setattr(postprocessing, "_score", quality)
    monkeypatch.setattr(Schedule, "has_time", lambda self, passes=1: has_time)
    model, _ = trained(workspace, 1, dataset="bodies", name="bodies")
    assert bool(model.card.method.refinement.box_margin_mm) == is_used


def test_a_cascade_is_learnt_chosen_and_served(workspace, large):
    model, _ = trained(workspace, 80, dataset="bodies", name="bodies")
    config, network, seen = model.card.method, load_runner(model), []
    assert config.coarse_factor > 1 and config.refinement.box_margin_mm

    def counting(patch):
        seen.append(patch[0].size)
        return network(patch)

    image, truth = (Volume(np.asarray(x.dataobj), x.affine) for x in ct_phantom(99, **BODY))
    mask = segment_study(Study([image]), config, counting, Stopwatch()).mask
    assert min(label_dice(mask.data, truth.data).values()) > 0.8
    assert sum(seen) < image.data.size / 2
