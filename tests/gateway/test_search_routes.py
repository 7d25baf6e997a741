import json
import re

import pytest

import segwright
from segwright.demo.phantoms import write_phantoms

REQUEST = {"dataset": "phantoms", "name": "ring", "budget": "30m"}


@pytest.fixture
def dataset(tmp_path):
    segwright.add_dataset("phantoms", write_phantoms(tmp_path / "phantoms", 4))


def test_searches_are_posted_listed_and_cancelled(client, dataset):
    [listed] = client.get("/v1/datasets").json
    assert (listed["name"], listed["cases"]) == ("phantoms", 4)
    one = client.post("/v1/searches", json=REQUEST)
    assert (one.status_code, one.json["budget_s"]) == (202, 1800)
    assert len(client.post("/v1/searches", json=[REQUEST, REQUEST | {"seed": 1}]).json) == 2
    assert client.delete(one.headers["Location"]).json["status"] == "cancelled"
    statuses = [search["status"] for search in client.get("/v1/searches").json]
    assert statuses == ["queued", "queued", "cancelled"]


def test_one_bad_search_refuses_the_list(client, dataset, tmp_path):
    for change in (
        {"dataset": str(tmp_path / "phantoms")},
        {"dataset": "../datasets/phantoms"},
        {"name": 'a"\nbackend: "python'},
        {"config": "/etc/passwd"},
        {"budget": "soon"},
        {"colour": "red"},
    ):
        answer = client.post("/v1/searches", json=[REQUEST, REQUEST | change])
        assert answer.status_code in (400, 404), change
    for body in (b"", b"[]", b"{", b"[" * 100_000, b"\xff"):
        assert client.post("/v1/searches", data=body).status_code == 400
    assert client.get("/v1/searches").json == []


def test_the_description_is_whole(app):
    client = app.test_client()
    spec = client.get("/openapi.json").json
    for name in re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(spec)):
        assert name in spec["components"]["schemas"]
    segment = spec["paths"]["/v1/models/{model}/segment"]["post"]
    assert {"format", "crf", "series"} <= {each["name"] for each in segment["parameters"]}
    assert "multipart/form-data" in segment["requestBody"]["content"]
    assert segment["security"]
