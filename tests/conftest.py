import os
from pathlib import Path

import pytest
from hypothesis import settings

from segwright_shared.workspace.paths import Workspace
from tests.support.programs import missing

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import ONNX Runtime themselves.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SEGWRIGHT_TEST_DATA", default))
    if not folder.is_dir():
        missing(f"no real scans in {folder}; set SEGWRIGHT_TEST_DATA")
    return folder


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """An empty workspace for each test, whatever the caller's environment says."""
    for name in ("BROKER_URL", "TRITON_URL", "TOKEN", "MANAGE_TOKEN"):
        monkeypatch.delenv(f"SEGWRIGHT_{name}", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Children then keep their pace on a busy machine.
    monkeypatch.setenv("SEGWRIGHT_HOME", str(tmp_path / "home"))
    return Workspace.from_settings()
