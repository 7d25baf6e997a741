import pytest
import torch

from segwright_searcher.planning.dense import DensePlanner, starting_network
from segwright_shared.queue.work import Work
from segwright_shared.training.tasks import Trial
from segwright_trainer.training import memory
from segwright_trainer.training.session import TrainingSession
from segwright_trainer.training.validation import Validation
from tests.support.training import add_phantoms, default_plan


@pytest.fixture
def dataset(workspace, tmp_path):
    return add_phantoms(workspace, tmp_path, patients=4)


@pytest.fixture
def session_for(dataset, tmp_path):
    def make(**recipe):
        plan = default_plan(dataset, **{"sample_shapes": ((1, 64, 48),), "steps": 4} | recipe)
        plan = plan.replace(method=plan.method.replace(architecture=starting_network(2, 3)))
        request = Trial(dataset=dataset.name, plan=plan, fold=0, seed=0, seconds=600)
        return TrainingSession(request, Work(tmp_path))

    return make


def nothing():
    pass


def limit_to(voxels, network, monkeypatch):
    """Have the allocator really refuse, as it does under `ulimit`, any larger input."""
    features = network.voxel_features

    def limited(images):
        if images[:, 0].numel() > voxels:
            torch.empty(2**60, dtype=torch.uint8)
        return features(images)

    monkeypatch.setattr(network, "voxel_features", limited)


@pytest.mark.skipif(torch.cuda.is_available(), reason="The limit is that of a CPU.")
def test_batches_are_planned_for_the_memory_limit(session_for, monkeypatch):
    large = {"batch_size": 8, "sample_shapes": ((1, 1024, 512),)}
    monkeypatch.setattr(memory, "memory_bytes", lambda: 64 * 2**30)
    assert session_for(**large).sampler.voxels == 8 * 1024 * 512
    monkeypatch.setattr(memory, "memory_bytes", lambda: 2 * 2**30)
    sampler = session_for(**large).sampler
    assert (sampler.size, sampler.shapes) == (2, ((1, 256, 512),))


def test_running_out_halves_the_batch_and_a_resumed_training_keeps_to_that(
    session_for, monkeypatch
):
    session = session_for()
    limit_to(2 * 32 * 48, session.network, monkeypatch)
    trainer = session.trainer(600)
    trainer.run(nothing, nothing)
    trainer.save()
    assert trainer.step == 4
    for sampler in (trainer.sampler, session_for().trainer(600).sampler):
        assert (sampler.size, sampler.shapes) == (2, ((1, 32, 48),))
        assert "2 samples of 1 x 32 x 48" in sampler.notes[0]


@pytest.mark.parametrize(("fit_memory", "voxels"), [(True, 10), (False, 2 * 64 * 48)])
def test_running_out_is_an_error_where_halving_cannot_or_may_not_help(
    session_for, monkeypatch, fit_memory, voxels
):
    session = session_for(fit_memory=fit_memory)
    limit_to(voxels, session.network, monkeypatch)
    with pytest.raises(RuntimeError) as raised:
        session.trainer(600).run(nothing, nothing)
    assert memory.is_out_of_memory(raised.value)


def test_the_papers_batches_are_never_halved(dataset):
    assert not DensePlanner().paper_plan(dataset, slices=24).recipe.fit_memory


def test_a_validation_that_runs_out_is_done_in_halves(session_for, monkeypatch):
    session = session_for(steps=40)
    session.trainer(600).run(nothing, nothing)
    validation = Validation(session.sampler.cases, session.request.plan, session.device)
    whole = validation.dice(session.network)
    limit_to(validation.samples[0][1].numel() * 0.6, session.network, monkeypatch)
    assert whole > 0.5
    assert validation.dice(session.network) == pytest.approx(whole, abs=0.001)
