import numpy as np
import pytest
import torch

import segwright
from segwright_inference.runtimes.onnx_runtime import onnx_runner
from segwright_searcher.planning.dense import DensePlanner, starting_network
from segwright_searcher.planning.mdgru import around_lowest_level
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import Study
from segwright_shared.models.preprocessing import Grid, preprocess, with_context
from segwright_shared.training.recipe import Augmentation, HeadChanges, Plan
from segwright_trainer.data.cases import prepared_cases
from segwright_trainer.data.heads.outline import FARTHEST_MM
from segwright_trainer.data.sampling import Sampler
from segwright_trainer.data.warping import PatchExtractor, Placement
from segwright_trainer.networks.weights import build_network
from segwright_trainer.publishing.export import export
from segwright_trainer.publishing.postprocessing import choose_postprocessing
from tests.support.brains import RADII_MM, brain, write_brains
from tests.support.models import threshold_config

CPU = torch.device("cpu")
UNCHANGED = HeadChanges(
    stripped_share=0, other_scanner_share=0, generated_share=0, transplanted_share=0
)


@pytest.fixture
def dataset(tmp_path):
    return segwright.add_dataset("brains", write_brains(tmp_path / "brains", patients=2))


@pytest.fixture
def config(dataset):
    return DensePlanner().config(dataset)


@pytest.fixture
def cases(workspace, dataset, config):
    """A whole head in thick slices, and a stripped one in thin slices."""
    return prepared_cases(DatasetRegistry(workspace), dataset, list(dataset.cases), config)


@pytest.fixture
def batch(dataset, config, cases):
    def with_changes(**shares):
        recipe = (
            DensePlanner()
            .recipe(dataset, config)
            .replace(
                augmentation=Augmentation(head=UNCHANGED.replace(**shares)),
                sample_shapes=[(1, 64, 64)],
                batch_size=24,
                foreground_share=0.5,  # Enough samples with a lesion to give.
            )
        )
        images, classes = Sampler(cases, Plan(method=config, recipe=recipe), 0, CPU).batch(0)
        return images[:, 1], classes

    return with_changes


def test_a_tumour_keeps_the_usual_recipe(tmp_path, config):
    tumours = segwright.add_dataset("tumours", write_brains(tmp_path / "t", patients=2, count=1))
    assert config.preprocessing.by_tissue
    assert not DensePlanner().config(tumours).preprocessing.by_tissue


@pytest.mark.parametrize("change", [{"scalp": True}, {"size_mm": 56}, {"size_mm": 200}])
def test_the_brain_is_one_with_any_scalp_or_field_of_view(config, change):
    image, _ = brain([], (2, 2, 2), **change)
    steps = config.preprocessing
    seen = preprocess([image.data * 0.01 + 5], Grid.of(image, steps), steps)[0]
    middle = seen[*(slice(size // 2 - 8, size // 2 + 8) for size in seen.shape)]
    assert np.median(middle) == pytest.approx(1, abs=0.06)


def test_training_and_serving_take_the_same_neighbours(workspace, dataset, config, cases):
    steps = config.preprocessing
    for case, prepared, step in zip(dataset.cases, cases, (1, 3), strict=True):
        study, _ = DatasetRegistry(workspace).read_case(dataset, case)
        grid = Grid.of(study.channels[0], steps)
        served = with_context(preprocess([study.channels[0].data], grid, steps), 1, step)[0, :, 9]
        sample = Placement(prepared, np.array([9, *(prepared.shape[1:] - 1) / 2]))
        trained, _ = PatchExtractor(1, CPU)([sample], (1, *prepared.shape[1:].tolist()))
        assert grid.context_step == step
        np.testing.assert_allclose(trained[0, :, 0], served, atol=0.005)


def test_the_outline_leaves_the_scalp_out(cases):
    depth = cases[0].depth[0].astype(float) - FARTHEST_MM
    assert (depth > 0).sum() * 2 * 2 * 7 == pytest.approx(4.19 * RADII_MM.prod(), rel=0.2)
    assert depth[cases[0].image[0] > 2.2].max() < 0


@pytest.mark.parametrize("share", ["generated_share", "transplanted_share"])
def test_added_lesions_are_bright_labelled_and_in_the_brain(batch, share):
    (before, own), (after, classes) = batch(), batch(**{share: 1})
    added = classes > own
    assert added.sum() > 50 and (classes >= own).all()
    assert (after - before)[added].mean() > 0.25 and before[added].min() > 0.5
    assert ((after - before > 0.6) & (classes == 0)).sum() < 0.1 * added.sum()


def test_stripping_changes_only_what_is_around_the_brain(batch):
    (before, own), (after, classes) = batch(), batch(stripped_share=0.5)
    assert torch.equal(own, classes) and torch.equal(before[own > 0], after[own > 0])
    assert (after[before > 2.2] == 0).any() and (after[before < 0.1] > 1).any()


@pytest.mark.parametrize(("lead", "side"), [(-1, -1), (0, 0), (1, 1)])
def test_the_threshold_makes_lesion_volumes_unbiased(dataset, lead, side):
    """The network's logits are too low or too high by `lead`, at a lesion with a soft edge."""
    config = threshold_config(["lesion"], ["FLAIR"], kind="lesions")
    radii = np.linalg.norm(np.indices((40, 40, 40)).T - 19.5, axis=-1)
    image, truth = Volume(radii, np.eye(4)), Volume(np.uint8(radii < 10), np.eye(4))

    def runner(patch):
        distance = patch[0] * radii.std() + radii.mean()
        return np.stack([0 * distance, 10 - distance + lead])

    cases = [(Study([image]), truth)]
    chosen = choose_postprocessing(config, runner, dataset, cases, lambda: True)
    assert chosen.refinement.lesion_threshold == 0.5 + side / 4


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_recurrence_at_the_lowest_level_sees_far_and_is_exported(tmp_path, dimensions):
    config = threshold_config(architecture=around_lowest_level(starting_network(dimensions, 3)))
    torch.manual_seed(0)
    network, image = build_network(config).eval(), torch.randn(1, 64, 12, 16)
    torch.nn.init.normal_(network.recurrence.head.weight, std=3)
    export(network, config, path := tmp_path / "model.onnx")
    expected = network(image.requires_grad_()[None])[0]
    np.testing.assert_allclose(
        onnx_runner(path)(image.detach().numpy()), expected.detach(), atol=1e-4
    )
    assert torch.autograd.grad(expected[1, 0].sum(), image)[0][0, 50:].abs().sum() > 0
