import pytest
import torch

from segwright_searcher.planning.dense import starting_network
from segwright_searcher.planning.planner import default_augmentation
from segwright_shared.datasets.register import add_dataset
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import SegwrightError
from segwright_trainer.data.cases import prepared_cases
from segwright_trainer.data.sampling import Sampler
from segwright_trainer.networks.weights import build_network
from segwright_trainer.training import cuda_graphs, validation
from segwright_trainer.training.loop import Trainer
from segwright_trainer.training.validation import Validation
from tests.support.bodies import MIDDLE, ball, bodies, write_bodies
from tests.support.training import add_phantoms, default_plan

CPU = torch.device("cpu")


@pytest.fixture
def dataset(workspace, tmp_path):
    return add_phantoms(workspace, tmp_path, patients=4)


@pytest.fixture
def trainer_for(workspace, dataset, tmp_path):
    def make(checkpoint="checkpoint", device=CPU, **recipe):
        plan = default_plan(dataset, batch_size=4, **recipe)
        plan = plan.replace(method=plan.method.replace(architecture=starting_network(2, 3)))
        cases = prepared_cases(
            DatasetRegistry(workspace), dataset, list(dataset.cases), plan.method
        )
        torch.manual_seed(0)
        sampler = Sampler(cases, plan, 0, device)
        return Trainer(build_network(plan.method), sampler, plan.recipe, 600, tmp_path / checkpoint)

    return make


def nothing():
    pass


def test_it_learns_to_segment_cases_that_it_has_not_seen(trainer_for, dataset, workspace, tmp_path):
    """These four phantoms happen to have their crescents on one side, which forbids turning."""
    turned = default_augmentation(dataset.replace(mirror_axes=(True,) * 3), any_angle=True)
    trainer = trainer_for(steps=80, augmentation=turned)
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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
@pytest.mark.parametrize("optimizer", ["muon", "adam", "adadelta"])
def test_a_captured_step_learns_what_an_eager_one_does(trainer_for, optimizer, monkeypatch):
    recipe = {"steps": 12, "optimizer": optimizer, "sample_shapes": ((1, 32, 32), (1, 16, 48))}
    captured, eager = (trainer_for(name, torch.device("cuda"), **recipe) for name in "ab")
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        captured.run(nothing, nothing)
        monkeypatch.setattr(cuda_graphs, "EAGER_STEPS", 12)
        eager.run(nothing, nothing)
    states = captured.network.state_dict(), eager.network.state_dict()
    torch.testing.assert_close(*states, atol=5e-3, rtol=5e-2)


def test_large_cases_are_validated_across_their_sizes(workspace, tmp_path, monkeypatch):
    def organ(number, rng):
        return [(1, ball(MIDDLE, 10 + 2 * number, rng))]

    folder = write_bodies(tmp_path / "sizes", bodies(12, organ), ["organ"])
    datasets = DatasetRegistry(workspace)
    dataset = add_dataset(datasets, "sizes", folder)
    plan = default_plan(dataset)
    cases = prepared_cases(datasets, dataset, list(dataset.cases), plan.method)
    monkeypatch.setitem(validation.VOXELS, "cpu", 30_000)
    truths = [truth for _, truth in Validation(cases, plan, CPU).samples]
    assert len(truths) == 6 and sum(truth.numel() for truth in truths) <= 60_000
    labelled = sorted(int(truth.sum()) for truth in truths)
    assert 0 < 5 * labelled[0] < labelled[-1]
