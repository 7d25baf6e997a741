import pytest

from segwright_gateway.app import create_app
from segwright_gateway.jobs.store import JobStore
from segwright_gateway.pacs.dispatch import dispatch_quiet_studies
from segwright_gateway.pacs.outbox import Outbox
from segwright_gateway.pacs.settings import PacsSettings
from segwright_gateway.tokens import TokenStore
from tests.support.archives import RULE, StorageProvider
from tests.support.models import publish_threshold_model


@pytest.fixture
def app(workspace):
    """The gateway without gunicorn or workers, and with a model called `bright`."""
    publish_threshold_model(workspace)
    return create_app(workspace)


@pytest.fixture
def sign_in(app, workspace):
    def client_for(name, scope):
        client = app.test_client()
        secret = TokenStore(workspace).create(name, scope)
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {secret}"
        return client

    return client_for


@pytest.fixture
def client(sign_in):
    return sign_in("owner", "manage")


@pytest.fixture
def archive():
    archive = StorageProvider()
    yield archive
    archive.server.shutdown()


@pytest.fixture
def settle(workspace, archive):
    """Dispatch, run the jobs and deliver, as the loops and a worker would. Gives the jobs."""

    def settle(rules=(RULE,), quiet_s=1e-6):
        settings = PacsSettings(quiet_s=quiet_s, rules=rules, archives={"archive": archive.address})
        jobs = JobStore(workspace)
        dispatch_quiet_studies(workspace, settings)
        for work in jobs.unfinished():
            work.perform(lambda work=work: jobs.run(work.folder.name))
        Outbox(workspace).deliver_due(settings)
        return jobs.all()

    return settle
