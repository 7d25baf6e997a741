import json
import re
import stat
import subprocess
import sys

import pytest

from segwright_gateway.app import create_app
from segwright_gateway.tokens import TokenStore
from segwright_shared.errors import InputError
from tests.support.http import nifti_bytes

# The scripts and styles of the two open pages are open too.
OPEN = {"/", "/healthz", "/readyz", "/docs", "/openapi.json"}
ASSETS = {"static", "console.static"}
MANAGE_ONLY = ("/v1/searches", "/v1/datasets", "/promote", "/cases/")
JOB_ROUTES = [
    ("GET", ""),
    ("DELETE", ""),
    ("GET", "/image"),
    ("POST", "/retry"),
    ("POST", "/cancel"),
]


def routes(app):
    for rule in app.url_map.iter_rules():
        for method in rule.methods:
            yield rule, method, re.sub(r"<[^>]+>", "1", rule.rule)


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer ", "Basic !", "Digest a=b"])
def test_every_route_is_closed_unless_listed(app, header):
    client, headers = app.test_client(), {"Authorization": header} if header else {}
    for rule, method, path in routes(app):
        answer = client.open(path, method=method, headers=headers)
        is_open = rule.rule in OPEN or rule.endpoint in ASSETS
        assert (answer.status_code != 401) == is_open, (method, path)
    assert client.get("/no/such/route").status_code == 401


def test_a_segment_token_cannot_change_models_or_search(app, sign_in):
    client = sign_in("pacs", "segment")
    for _, method, path in routes(app):
        forbidden = client.open(path, method=method).status_code == 403
        assert forbidden == any(part in path for part in MANAGE_ONLY), (method, path)


def test_a_segment_token_sees_only_its_own_jobs(sign_in, client):
    ours, theirs = sign_in("ours", "segment"), sign_in("theirs", "segment")
    job = ours.post("/v1/models/bright/jobs", data=nifti_bytes()).headers["Location"]
    assert theirs.get("/v1/jobs").json == []
    for method, part in JOB_ROUTES:
        assert theirs.open(job + part, method=method).status_code == 404
    assert ours.get(job).json == client.get(job).json == client.get("/v1/jobs").json[0]


def test_a_token_does_not_inherit_the_jobs_of_a_revoked_one_of_its_name(sign_in, workspace):
    job = sign_in("ada", "segment").post("/v1/models/bright/jobs", data=nifti_bytes()).location
    TokenStore(workspace).revoke("ada")
    successor = sign_in("ada", "segment")
    assert successor.get("/v1/jobs").json == []
    assert {successor.open(job + part, method=how).status_code for how, part in JOB_ROUTES} == {404}


def test_a_token_works_as_a_basic_password_until_it_is_revoked(app, workspace):
    secret = TokenStore(workspace).create("pacs", "segment")
    client = app.test_client()
    assert client.get("/v1/whoami", auth=("anyone", secret)).json["name"] == "pacs"
    TokenStore(workspace).revoke("pacs")
    assert client.get("/v1/whoami", auth=("anyone", secret)).status_code == 401


def test_secrets_are_not_stored(app, workspace):
    secret = TokenStore(workspace).create("pacs", "segment")
    app.test_client().post("/v1/models/bright/segment", auth=("", secret), data=nifti_bytes())
    files = [path for path in workspace.root.rglob("*") if path.is_file()]
    assert not [path for path in files if secret.encode() in path.read_bytes()]


def test_the_first_token_is_made_once_and_stays_revoked(workspace):
    tokens = TokenStore(workspace)
    first = tokens.first()
    assert first == TokenStore(workspace).first()
    assert tokens.find(first).scope == "manage"
    assert stat.S_IMODE(tokens.first_file.stat().st_mode) == 0o600
    tokens.revoke("first")
    assert (tokens.first(), tokens.find(first), tokens.find("")) == (None, None, None)


def test_the_environments_token_is_the_first(workspace, monkeypatch):
    monkeypatch.setenv("SEGWRIGHT_MANAGE_TOKEN", "chosen")
    assert TokenStore(workspace).first() == "chosen"
    assert create_app(workspace).test_client().get("/v1/jobs", auth=("", "chosen")).json == []
    assert not (workspace.root / "token").exists()


def test_a_clients_token_in_the_gateways_shell_gains_nothing(workspace, monkeypatch):
    secret = TokenStore(workspace).create("pacs", "segment")
    monkeypatch.setenv("SEGWRIGHT_TOKEN", secret)
    first, client = TokenStore(workspace).first(), create_app(workspace).test_client()
    assert client.get("/v1/whoami", auth=("", secret)).json["scope"] == "segment"
    TokenStore(workspace).revoke("pacs")
    assert client.get("/v1/whoami", auth=("", secret)).status_code == 401
    assert client.get("/v1/whoami", auth=("", first)).json["scope"] == "manage"


@pytest.mark.parametrize("name", ["../x", "a b", "", "first", "owner"])
def test_a_tokens_name_is_safe_and_its_own(client, workspace, name):
    with pytest.raises(InputError):
        TokenStore(workspace).create(name, "segment")


def test_the_audit_log_says_who_used_which_version(sign_in, workspace):
    client = sign_in("pacs", "segment")
    answer = client.post("/v1/models/bright/segment", data=nifti_bytes())
    client.post("/v1/models/bright/promote", json={"version": 1})
    [log] = (workspace.root / "audit").iterdir()
    used, denied = map(json.loads, log.read_text().splitlines())
    assert (used["who"], used["model"], used["status"]) == ("pacs", "bright:1", 200)
    assert used["id"] == answer.headers["X-Request-Id"]
    assert (denied["action"], denied["status"]) == ("POST /v1/models/<name>/promote", 403)


def test_a_service_logs_no_value_that_pydicom_complains_of():
    program = (
        "from segwright_shared.logs import log_as_json; log_as_json();"
        "import logging, pydicom; pydicom.uid.UID('Doe^Jane'); logging.warning('ours')"
    )
    log = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "ours" in log and "Doe" not in log
