import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from segwright_shared.errors import InputError, SegwrightError
from segwright_shared.models import registry as module
from segwright_shared.models.limits import Calibration
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace
from tests.support.models import publish_threshold_model


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Make a new release of Segwright, whose bundled model is called `bright`."""
    monkeypatch.setattr(module, "BUNDLED", tmp_path / "nothing")

    def release(number):
        (root := tmp_path / f"maker{number}").mkdir()
        folder = publish_threshold_model(Workspace(root), thresholds=[number]).folder
        shutil.copytree(folder, tmp_path / f"release{number}" / "bright")
        monkeypatch.setattr(module, "BUNDLED", tmp_path / f"release{number}")

    return release


def test_the_bundled_model_is_admitted_once_however_many_ask(workspace, release):
    release(1)
    with ThreadPoolExecutor(8) as pool:
        found = set(
            pool.map(lambda _: ModelRegistry(workspace).get("bright").card.reference, range(8))
        )
    assert (found, ModelRegistry(workspace).versions("bright")) == ({"bright:1"}, [1])


def test_an_admission_that_was_killed_is_finished_not_repeated(workspace, release):
    release(1)
    ModelRegistry(workspace).names()
    shutil.rmtree(workspace.root / "names")
    assert (
        ModelRegistry(workspace).current("bright"),
        ModelRegistry(workspace).versions("bright"),
    ) == (1, [1])


def test_a_new_release_takes_the_name_from_the_last_but_not_from_the_user(workspace, release):
    models = ModelRegistry(workspace)
    release(1)
    assert models.current("bright") == 1
    release(2)
    assert models.current("bright") == 2
    publish_threshold_model(workspace)
    release(3)
    assert (models.current("bright"), models.versions("bright")) == (3, [1, 2, 3, 4])


def test_publishers_at_once_get_versions_of_their_own(workspace):
    with ThreadPoolExecutor(6) as pool:
        published = list(pool.map(lambda _: publish_threshold_model(workspace), range(6)))
    assert sorted(model.card.version for model in published) == [1, 2, 3, 4, 5, 6]
    assert all(ModelRegistry(workspace).get(model.card.reference) == model for model in published)


def test_a_damaged_version_is_reported_and_cannot_be_promoted(workspace):
    publish_threshold_model(workspace)
    publish_threshold_model(workspace).onnx.unlink()
    (workspace.models / "bright.v1 copy").mkdir()
    models = ModelRegistry(workspace)
    assert "damaged" in models.current_cards()[1]["bright"]
    with pytest.raises(SegwrightError, match="damaged"):
        models.promote("bright", 2)
    models.promote("bright", 1)
    assert [model.card.version for model in models.history("bright")] == [1]


@pytest.mark.parametrize("name", ["../x", 'a"b', "a\n", "*", ".hidden"])
def test_a_name_cannot_leave_the_folder(workspace, name):
    with pytest.raises(InputError):
        publish_threshold_model(workspace, name)


def test_the_triton_config_matches_the_graph(workspace):
    publish_threshold_model(workspace, labels=("a", "b"), channels=("FLAIR", "T1"))
    for name in ModelRegistry(workspace).names():
        model = ModelRegistry(workspace).get(name)
        graph, config = onnx.load(model.onnx).graph, (model.folder / "config.pbtxt").read_text()
        assert re.findall(r'name: "(\w+)".*dims: (\[.*\])', config) == [
            (each.name, str([size.dim_value or -1 for size in each.type.tensor_type.shape.dim]))
            for each in (*graph.input, *graph.output)
        ]


@pytest.mark.parametrize(
    ("cases", "spread", "reviewed"), [(40, 0.1, 0), (80, 0.1, 6), (80, 0.01, 0)]
)
def test_the_most_doubtful_of_many_cases_are_reviewed_if_they_stand_out(cases, spread, reviewed):
    confidences = 0.95 - np.linspace(0, spread, cases)
    fitted = Calibration.fit(confidences, confidences - 0.03)
    assert sum(fitted.expected_dice(x) < fitted.review_below for x in confidences) == reviewed
