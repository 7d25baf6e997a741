"""Models that travel, and deletion."""

import hashlib
import json
import pickle
import zipfile

import numpy as np
import onnx
import pytest

import segwright
from segwright.demo.phantoms import phantom
from segwright.storage.deleting import delete_dataset, delete_model, delete_search
from segwright.storage.model_file import MANIFEST
from segwright_gateway.jobs.request import SegmentationRequest
from segwright_gateway.jobs.store import JobStore
from segwright_searcher.request import SearchRequest
from segwright_searcher.store import SearchStore
from segwright_shared.datasets.registry import DatasetRegistry
from segwright_shared.errors import InputError
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import CARD, ONNX, WEIGHTS
from tests.support.dicom import zipped
from tests.support.models import publish_threshold_model, threshold_graph
from tests.support.programs import command
from tests.support.training import add_phantoms


@pytest.fixture
def exported(workspace, tmp_path):
    model = publish_threshold_model(workspace)
    (model.folder / "cases").mkdir()
    (model.folder / "cases/0.png").touch()
    segwright.export_model("bright", file := tmp_path / "bright.zip")
    return file


def parts_of(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def graph_with(change):
    change(graph := threshold_graph([1]))
    return graph.SerializeToString()


def elsewhere(graph):
    onnx.external_data_helper.set_external_data(graph.graph.initializer[1], "../other.bin")


@pytest.mark.parametrize("name", ["model.zip", "model.onnx"])
def test_a_model_gives_the_same_mask_in_another_workspace(tmp_path, monkeypatch, name):
    image, file = phantom(0)[0], tmp_path / name
    before = segwright.segment(image.data, "cardiac", affine=image.affine)
    card = segwright.export_model("cardiac", file)
    monkeypatch.setenv("SEGWRIGHT_HOME", str(tmp_path / "other"))
    imported = segwright.import_model(file, "theirs")
    assert (
        imported == card.replace(name="theirs", version=1) == segwright.import_model(file, "theirs")
    )
    assert np.array_equal(
        segwright.segment(image.data, "theirs", affine=image.affine).mask, before.mask
    )
    folder = tmp_path / "other/models/theirs.v1"
    (embedded,) = onnx.load(folder / ONNX).metadata_props
    assert json.loads(embedded.value) == json.loads((folder / CARD).read_text())
    assert (folder / WEIGHTS).exists() == name.endswith(".zip")


def test_an_import_takes_no_name_and_no_picture_of_a_patient(workspace, exported):
    assert set(parts_of(exported)) == {MANIFEST, CARD, ONNX}
    publish_threshold_model(workspace, "mine", thresholds=[2])
    done = command("models", "import", exported, "--name", "mine")
    assert done.stdout == "mine:2\n" and "mine still means mine:1" in done.stderr


@pytest.mark.parametrize(
    ("part", "content", "message"),
    [
        ("../outside.txt", b"", "no part of a model"),
        ("config.pbtxt", b"", "no part of a model"),
        (WEIGHTS, pickle.dumps({}), "not a whole safetensors"),
        (CARD, b"{", "damaged, or from a newer"),
        (CARD, lambda old: old.replace(b'"bright"', b'"../up"', 1), "cannot be a name"),
        (ONNX, b"hello", "damaged"),
        (ONNX, threshold_graph([1, 2]).SerializeToString(), "labels that its card names"),
        (ONNX, threshold_graph([1], 2).SerializeToString(), "does not run"),
        (ONNX, graph_with(elsewhere), "another file"),
        (ONNX, graph_with(lambda x: setattr(x.graph.node[0], "domain", "a.b")), "operator"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_plain_model_is_refused(workspace, exported, part, content, message):
    parts = parts_of(exported)
    parts[part] = content(parts[part]) if callable(content) else content
    hashes = {name: hashlib.sha256(x).hexdigest() for name, x in parts.items() if name != MANIFEST}
    exported.write_bytes(zipped(parts | {MANIFEST: json.dumps({"sha256": hashes})}))
    with pytest.raises(InputError, match=message):
        segwright.import_model(exported)
    assert ModelRegistry(workspace).versions("bright") == [1]


def test_damage_is_refused_or_harmless(exported):
    whole, parts = exported.read_bytes(), parts_of(exported)
    changed = zipped(parts | {CARD: parts[CARD].replace(b"0.5", b"0.9")})
    for content in (b"", whole[:-30], changed, zipped({"a": ""})):
        exported.write_bytes(content)
        with pytest.raises(InputError, match="cannot be imported"):
            segwright.import_model(exported)
    for place in np.random.default_rng(0).integers(len(whole), size=100):
        exported.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            assert segwright.import_model(exported).version == 1
        except InputError as error:
            assert "cannot be imported" in str(error)


def test_a_model_in_use_stays_and_a_number_is_never_used_again(workspace, tmp_path):
    def refused(model, message):
        with pytest.raises(InputError, match=message):
            delete_model(workspace, model)

    for _ in range(3):
        publish_threshold_model(workspace)
    refused("bright:3", "points at it")
    refused("cardiac", "comes with Segwright")
    refused("absent", "no model")
    workspace.pacs_settings.write_text("rules: [{model: bright}]")
    refused("bright", "pacs.yaml")
    assert delete_model(workspace, "bright:1") == ["bright:1"]
    workspace.pacs_settings.unlink()
    (files := tmp_path / "files").mkdir()
    job = JobStore(workspace).create(files, SegmentationRequest(model="bright:2"), "owner")
    refused("bright:2", job.id)
    JobStore(workspace).cancel(job.id)
    assert "bright:2, bright:3" in command("models", "delete", "bright").stderr
    assert not list(workspace.models.glob("*bright*"))
    assert publish_threshold_model(workspace).card.version == 4


def test_a_search_holds_its_dataset_until_it_ends(workspace, tmp_path):
    add_phantoms(workspace, tmp_path, patients=2)
    (cache := DatasetRegistry(workspace).cache_folder("phantoms")).mkdir(parents=True)
    (cache / "prepared").write_bytes(bytes(10**6))
    searches = SearchStore(workspace)
    (search,) = searches.submit([SearchRequest(dataset="phantoms", name="ring")])
    for delete, name in (delete_dataset, "phantoms"), (delete_search, search.id):
        with pytest.raises(InputError, match=r"in use: .* is queued"):
            delete(workspace, name)
    (listed,) = json.loads(command("dataset", "list", "--json").stdout)
    assert listed["disk_bytes"] > 10**6 and " MB" in command("searches").stdout
    searches.cancel(search.id)
    command("dataset", "delete", "phantoms")
    command("searches", "delete", search.id)
    assert not [*workspace.datasets.iterdir(), *workspace.searches.iterdir()]
    assert not cache.exists() and (tmp_path / "phantoms").exists()
