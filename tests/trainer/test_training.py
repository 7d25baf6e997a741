import numpy as np
import pytest
import torch

from segwright_searcher.planning.dense import DensePlanner, starting_network
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import SegwrightError
from segwright_shared.training.recipe import Augmentation
from segwright_trainer.data.cases import PreparedCase, prepared_cases
from segwright_trainer.data.sampling import Sampler
from segwright_trainer.data.warping import PatchExtractor, random_deformation, random_matrix
from segwright_trainer.networks.weights import build_network
from segwright_trainer.training.loop import Trainer
from segwright_trainer.training.validation import Validation
from tests.support.training import add_phantoms, default_plan

CPU = torch.device("cpu")


@pytest.fixture
def dataset(workspace, tmp_path):
    return add_phantoms(workspace, tmp_path, patients=4)


@pytest.fixture
def trainer_for(workspace, dataset, tmp_path):
    def make(checkpoint="checkpoint", **recipe):
        plan = default_plan(dataset, batch_size=4, **recipe)
        plan = plan.replace(method=plan.method.replace(architecture=starting_network(2, 3)))
        cases = prepared_cases(
            DatasetRegistry(workspace), dataset, list(dataset.cases), plan.method
        )
        torch.manual_seed(0)
        sampler = Sampler(cases, plan, 0, CPU)
        return Trainer(build_network(plan.method), sampler, plan.recipe, 600, tmp_path / checkpoint)

    return make


def nothing():
    pass


def test_it_learns_to_segment_cases_that_it_has_not_seen(trainer_for, workspace, tmp_path):
    trainer = trainer_for(steps=80)
    trainer.run(nothing, nothing)
    others, plan = add_phantoms(workspace, tmp_path, "others", patients=8), trainer.sampler.plan
    unseen = prepared_cases(DatasetRegistry(workspace), others, list(others.cases[4:]), plan.method)
    assert Validation(unseen, plan, CPU).dice(trainer.network) > 0.8


@pytest.mark.parametrize("optimizer", ["muon", "adam", "adadelta"])
def test_a_resumed_training_ends_as_an_unbroken_one_does(trainer_for, optimizer):
    unbroken, broken = (trainer_for(name, steps=6, optimizer=optimizer) for name in ("a", "b"))
    unbroken.run(nothing, nothing)

    def interrupt():
        if broken.step == 3:
            broken.save()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        broken.run(interrupt, nothing)
    resumed = trainer_for("b", steps=6, optimizer=optimizer)
    assert resumed.step == 3
    resumed.run(nothing, nothing)
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict())


def test_divergence_is_an_error(trainer_for):
    with pytest.raises(SegwrightError, match="diverged"):
        trainer_for(steps=4, learning_rate=1e30).run(nothing, nothing)


def test_a_batch_depends_only_on_the_seed_and_the_step(trainer_for):
    first, second = trainer_for().sampler, trainer_for().sampler
    second.batch(0)
    torch.testing.assert_close(first.batch(5), second.batch(5))
    assert not torch.equal(first.batch(5)[0], first.batch(6)[0])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("shape", "context"), [((1, 32, 32), 1), ((4, 24, 32), 0)])
def test_labels_move_with_their_image(seed, shape, context):
    rng = np.random.default_rng(seed)
    blocks = rng.integers(2, size=(8, 5, 6), dtype=np.uint8)
    image, classes = (np.kron(blocks, np.ones((1, n, n), np.uint8)) for n in (8, 12))
    case = PreparedCase(image[None].astype(np.float16), classes, [])
    varied = Augmentation(
        share=1, rotation_degrees=180, scale=(0.7, 1.4), mirror=(True,) * 3, deformation=(0, 3, 3)
    )
    warp = (
        random_matrix(varied, 0, rng),
        random_deformation(varied, np.add(shape, (2 * context, 0, 0)), rng, CPU),
    )
    sample, shares = PatchExtractor(context, 2, CPU)(case, np.array([4, 12, 30]), shape, *warp)
    assert shares[1].std() > 0.2
    assert (sample[context] - shares[1]).abs().mean() < 0.03


def test_the_papers_epoch_visits_every_slice_once(workspace, dataset):
    plan = DensePlanner().paper_plan(dataset, slices=24)
    plan = plan.replace(recipe=plan.recipe.replace(augmentation=Augmentation()))
    cases = prepared_cases(DatasetRegistry(workspace), dataset, list(dataset.cases), plan.method)
    images = torch.cat([Sampler(cases, plan, 0, CPU).batch(step)[0] for step in range(3)])
    assert images.shape == (24, 1, 1, 200, 200)
    expected = sorted(np.abs(s).sum(dtype=float) for case in cases for s in case.image[0])
    assert np.allclose(sorted(images.abs().sum((1, 2, 3, 4))), expected, rtol=1e-3)
