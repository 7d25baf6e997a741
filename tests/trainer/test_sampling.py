import numpy as np
import pytest
import torch

from segwright_searcher.planning.dense import DensePlanner
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.training.recipe import Augmentation
from segwright_trainer.data.cases import PreparedCase, prepared_cases
from segwright_trainer.data.intensities import IntensityChanges, random_changes, vary_intensities
from segwright_trainer.data.sampling import Sampler
from segwright_trainer.data.warping import (
    PatchExtractor,
    Placement,
    random_deformation,
    random_matrix,
)
from tests.support.training import add_phantoms, default_plan

CPU = torch.device("cpu")


@pytest.fixture
def dataset(workspace, tmp_path):
    return add_phantoms(workspace, tmp_path, patients=4)


@pytest.fixture
def sampler_for(workspace, dataset):
    def make(plan):
        registry, cases = DatasetRegistry(workspace), list(dataset.cases)
        return Sampler(prepared_cases(registry, dataset, cases, plan.method), plan, 0, CPU)

    return make


def written_case(stem, image, classes):
    spots = np.array([(value, *np.argwhere(classes == value)[0]) for value in np.unique(classes)])
    case = PreparedCase(stem)
    case.write(image[None].astype(np.float16), classes.astype(np.uint8), spots[1:])
    return case


def test_a_batch_depends_only_on_the_seed_and_the_step(sampler_for, dataset):
    first, second = (sampler_for(default_plan(dataset)) for _ in range(2))
    prefetched = second.batches(4)
    next(prefetched)
    torch.testing.assert_close(first.batch(5), next(prefetched), atol=0, rtol=0)
    assert not torch.equal(first.batch(5)[0], first.batch(6)[0])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("deformation", [(0, 0, 0), (1, 3, 3)])
@pytest.mark.parametrize(("shape", "context"), [((1, 32, 32), 1), ((4, 24, 32), 0)])
def test_labels_move_with_their_image(tmp_path, seed, deformation, shape, context):
    rng = np.random.default_rng(seed)
    varied = Augmentation(
        share=1, rotation_degrees=180, scale=(0.7, 1.4), mirror=(True,) * 3, deformation=deformation
    )
    samples = []
    for number, (fine, coarse) in enumerate([(12, 8), (6, 6), (7, 10)]):
        blocks = rng.integers(2, size=(4, 5, 6))
        image, classes = (np.kron(blocks, np.ones((n // 2, n, n))) for n in (coarse, fine))
        case = written_case(tmp_path / str(number), image, classes)
        field = random_deformation(varied, np.add(shape, (2 * context, 0, 0)), rng)
        samples.append(Placement(case, np.array([5, 12, 30]), random_matrix(varied, 0, rng), field))
    images, classes = PatchExtractor(context, CPU)(samples, shape)
    for image, labels in zip(images[:, context], classes, strict=True):
        assert labels.float().std() > 0.2
        assert ((image - labels).abs() > 0.9).float().mean() < 0.005


@pytest.mark.parametrize("field", [None, np.zeros((6, 8, 10, 3))])
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, 1), (1, -1, -1)])
def test_an_unwarped_sample_is_a_copy_with_zeros_past_the_edges(tmp_path, signs, field):
    voxels = np.random.default_rng(0).integers(120, size=(5, 9, 12))
    sample = Placement(written_case(tmp_path / "case", voxels, voxels), np.array([3.5, 1.5, 8.5]))
    sample = sample._replace(matrix=np.diag(signs).astype(float), deformation=field)
    images, classes = PatchExtractor(0, CPU)([sample], (6, 8, 10))
    expected = np.pad(voxels, 4)[5:11, 2:10, 8:18][:: signs[0], :: signs[1], :: signs[2]]
    assert np.allclose(images[0, 0], expected, atol=1e-3)
    assert np.array_equal(classes[0], expected)


def test_a_label_that_one_case_has_is_sampled_as_often_as_any(tmp_path, dataset):
    classes = np.zeros((10, 4, 200, 200))
    classes[:, 2, 20, 20], classes[0, 1, 180, 180] = 1, 2
    cases = [written_case(tmp_path / str(n), each, each) for n, each in enumerate(classes)]
    plan = default_plan(dataset, sample_shapes=((1, 32, 32),), augmentation=Augmentation())
    sampler = Sampler(cases, plan, 0, CPU)
    seen = torch.cat([sampler.batch(step)[1].flatten() for step in range(40)]).bincount()
    assert 0.7 < seen[2] / seen[1] < 1.4


def test_the_papers_epoch_visits_every_slice_once(sampler_for, dataset):
    plan = DensePlanner().paper_plan(dataset, slices=24)
    sampler = sampler_for(plan.replace(recipe=plan.recipe.replace(augmentation=Augmentation())))
    images = torch.cat([sampler.batch(step)[0] for step in range(3)])
    assert images.shape == (24, 1, 1, 200, 200)
    expected = sorted(np.abs(s).sum(dtype=float) for case in sampler.cases for s in case.image[0])
    assert np.allclose(sorted(images.abs().sum((1, 2, 3, 4))), expected, rtol=1e-3)


def test_intensities_change_only_as_much_as_is_drawn():
    images = torch.randn(16, 2, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    images[0] = 0
    changes = random_changes(16, 2, np.random.default_rng(0))
    varied = vary_intensities(images, changes)
    assert varied.isfinite().all() and 0.05 < (varied - images).abs().mean() < 0.5
    amounts = np.zeros_like(changes.amounts)
    amounts[..., 1:3] = 1
    assert torch.allclose(vary_intensities(images, IntensityChanges(amounts, 0)), images, atol=1e-4)


def test_severe_changes_shrink_and_cut_some_samples_with_their_labels(sampler_for, dataset):
    def labelled(share):
        augmentation = Augmentation(share=1, intensity=True, severe_share=share)
        plan = default_plan(dataset, augmentation=augmentation, foreground_share=1, batch_size=32)
        images, classes = sampler_for(plan).batch(0)
        assert images.isfinite().all() and not classes[(images == 0).all(1)].any()
        return classes.count_nonzero(), (images == 0).float().mean()

    (usual, usually_cut), (severe, cut) = labelled(0), labelled(1)
    assert severe < 0.6 * usual and cut > usually_cut + 0.1
