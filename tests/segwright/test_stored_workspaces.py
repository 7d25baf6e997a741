"""What each released format stored still opens, and its unfinished work still ends."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import segwright
from segwright_gateway.jobs.store import JobStore
from segwright_gateway.pacs.inbox import Inbox
from segwright_gateway.pacs.outbox import Outbox
from segwright_gateway.tokens import TokenStore
from segwright_searcher.store import SearchStore
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.io.readers import read_image
from segwright_shared.migrations import FORMAT_VERSION
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.queue.work import Work
from tests.support.training import phantom_cases

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, workspace):
    shutil.unpack_archive(FIXTURES / f"format-{request.param}.zip", workspace.root)
    return workspace


def test_every_record_opens(stored):
    datasets = DatasetRegistry(stored)
    dataset = datasets.get("phantoms")
    study, mask = datasets.read_case(dataset, dataset.cases[0])
    ((images, expected),) = phantom_cases(1)
    assert np.array_equal(study.channels[0].data, images[0].data)
    assert np.array_equal(mask.data, expected.data)
    waiting, done = SearchStore(stored).all()
    assert (waiting.status, done.model, len(done.trials)) == ("queued", "ring:1", 3)
    assert ModelRegistry(stored).get("ring").card.training.search == done.id
    assert [job.status for job in JobStore(stored).all()] == ["queued", "done"]
    assert [(token.name, token.scope) for token in TokenStore(stored).all()] == [
        ("pacs", "segment")
    ]
    assert [delivery.archive for delivery in Outbox(stored).waiting()] == ["main"]
    (received,) = Inbox(stored).quiet(0)
    with Inbox(stored).taking(received) as arrival:
        assert arrival.sender == "MAINPACS"


def test_a_token_of_the_first_release_keeps_its_jobs_and_no_successor_gets_them(workspace):
    shutil.unpack_archive(FIXTURES / "format-1.zip", workspace.root)
    tokens, jobs = TokenStore(workspace), JobStore(workspace)
    assert len(jobs.all(tokens.all()[0].id)) == 2
    tokens.revoke("pacs"), tokens.create("pacs", "segment")
    assert not jobs.all(tokens.all()[0].id)


def test_a_queued_job_gives_the_mask_that_its_model_gave_then(stored):
    jobs = JobStore(stored)
    Work(jobs.folder("queued")).perform(lambda: jobs.run("queued"))
    then, now = (read_image(jobs.file(id, "mask.nii.gz")).data for id in ("done", "queued"))
    assert set(np.unique(then)) == {0, 1, 2, 3}
    assert np.array_equal(then, now)


@pytest.mark.slow
def test_a_queued_training_ends_from_the_stored_weights(stored):
    waiting = SearchStore(stored).all()[0]
    done = segwright.train("phantoms", "tuned", base="ring", budget=5)
    assert done.id == waiting.id
    assert ModelRegistry(stored).get("tuned").card.scores.dice.mean > 0.7
