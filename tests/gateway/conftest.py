import pytest

from segwright_gateway.app import create_app
from segwright_gateway.tokens import TokenStore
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
