"""Backing up, restoring and moving a workspace."""

import gzip
import io
import stat
import subprocess
import sys
import tarfile

import pytest
from typer.testing import CliRunner

from segwright.backups.archive import restore_backup, write_backup
from segwright.backups.snapshot import Snapshot
from segwright.cli import app
from segwright_gateway.jobs.request import SegmentationRequest
from segwright_gateway.jobs.store import JobStore
from segwright_gateway.jobs.tasks import segment
from segwright_gateway.tokens import TokenStore
from segwright_shared.errors import InputError, SegwrightError
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace
from tests.support.http import nifti_bytes
from tests.support.models import publish_threshold_model
from tests.support.programs import missing, program
from tests.support.training import add_phantoms


@pytest.fixture
def jobs(workspace, tmp_path):
    """A workspace with a model, a token, a dataset, and the jobs `done` and `queued`."""
    publish_threshold_model(workspace)
    TokenStore(workspace).first()
    add_phantoms(workspace, tmp_path, patients=2)
    (files := workspace.uploads / "files").mkdir(parents=True)
    (files / "scan").write_bytes(nifti_bytes())
    jobs = JobStore(workspace)
    for id in ("done", "queued"):
        jobs.create(files, SegmentationRequest(model="bright"), "first", id=id)
    segment.run("jobs/done")
    return jobs


@pytest.fixture
def new(tmp_path):
    return Workspace(tmp_path / "new")


def run(*words):
    return CliRunner().invoke(app, ["workspace", *map(str, words)], catch_exceptions=False)


def stored(workspace):
    paths = (path for top in workspace.contents() for path in (top, *top.rglob("*")))
    return {
        workspace.relative(path): (path.read_bytes(), int(path.stat().st_mtime))
        for path in paths
        if path.is_file()
    }


def backed_up(snapshot):
    write_backup(snapshot, file := io.BytesIO())
    return file.getvalue()


def test_a_backup_restores_and_a_workspace_moves(jobs, workspace, new, tmp_path, monkeypatch):
    run("backup", file := tmp_path / "backup.tar")
    run("move", tmp_path / "moved")
    for words in (["backup", file], ["backup", workspace.root / "x"], ["move", workspace.cache]):
        with pytest.raises(InputError, match=r"exists|inside the workspace"):
            run(*words)
    monkeypatch.setenv("SEGWRIGHT_HOME", str(new.root))
    run("restore", file)
    assert stored(new) == stored(workspace) == stored(Workspace(tmp_path / "moved"))
    private = (file, new.first_token, new.root, new.jobs)
    assert [stat.S_IMODE(path.stat().st_mode) for path in private] == [0o600, 0o600, 0o700, 0o700]
    segment.run("jobs/queued")
    assert (JobStore(new).get("queued").status, jobs.get("queued").status) == ("done", "queued")


def test_jobs_can_be_left_out_and_a_backup_compressed(jobs, workspace, new):
    content = gzip.compress(backed_up(Snapshot(workspace, with_jobs=False)), 1)
    restore_backup(io.BytesIO(content), new)
    assert stored(new).keys() == {name for name in stored(workspace) if "jobs/" not in name}


@pytest.mark.parametrize("moment", ["jobs/done/input", "jobs/queued/job.json", "names/bright.json"])
def test_work_that_goes_on_during_a_backup_leaves_it_whole(jobs, workspace, new, moment):
    def busy():
        is_due = True
        for entry, content in Snapshot(workspace):
            yield entry, content
            if is_due and entry.name == moment:
                is_due = False
                jobs.delete("done")
                segment.run("jobs/queued")
                publish_threshold_model(workspace)

    restore_backup(io.BytesIO(backed_up(busy())), new)
    restored = JobStore(new)
    assert (new.jobs / "done").exists() == (moment != "jobs/done/input")
    for job in (restored.get(folder.name) for folder in new.jobs.iterdir()):
        assert (new.jobs / job.id / "input/scan").read_bytes() == nifti_bytes()
        assert all(restored.file(job.id, name).exists() for name in job.files)
    assert ModelRegistry(new).get("bright").card.version == 2


def test_a_damaged_backup_restores_nothing(jobs, workspace, new):
    whole = backed_up(Snapshot(workspace))
    with tarfile.open(fileobj=io.BytesIO(whole)) as archive:
        *_, last, manifest = archive.getmembers()
        voxel = archive.getmember("jobs/done/input/scan").offset_data + 50
    flipped = whole[:voxel] + bytes([whole[voxel] ^ 1]) + whole[voxel + 1 :]
    cuts = (0, 100, voxel, last.offset, manifest.offset, manifest.offset_data + 9)
    for content in (flipped, b"hello" * 999, nifti_bytes(), *(whole[:cut] for cut in cuts)):
        with pytest.raises(InputError, match="not a whole backup"):
            restore_backup(io.BytesIO(content), new)
        assert not stored(new) and not list(new.root.rglob(".*"))
    restore_backup(io.BytesIO(whole), new)


@pytest.mark.parametrize("name", ["../outside", "{}/outside", "models/../../outside", "link"])
def test_a_backup_writes_nothing_outside_the_workspace(new, tmp_path, name):
    entry = tarfile.TarInfo(name.format(tmp_path))
    if name == "link":
        entry.type, entry.linkname = tarfile.SYMTYPE, str(tmp_path)
    content = backed_up([(entry, None), (tarfile.TarInfo("link/outside"), None)])
    with pytest.raises(InputError, match="not a whole backup"):
        restore_backup(io.BytesIO(content), new)
    assert not list(tmp_path.rglob("outside"))


def test_nothing_is_overwritten_or_started_on_half_a_restore(jobs, workspace, new, monkeypatch):
    before, content = stored(workspace), backed_up(Snapshot(workspace))
    with pytest.raises(InputError, match="is not empty"):
        restore_backup(io.BytesIO(content), workspace)
    assert stored(workspace) == before
    (new.restoring / "left by a kill").mkdir(parents=True)
    monkeypatch.setenv("SEGWRIGHT_HOME", str(new.root))
    with pytest.raises(SegwrightError, match="restore it again"):
        Workspace.from_settings()
    restore_backup(io.BytesIO(content), new)
    assert stored(Workspace.from_settings()) == before


def test_a_backup_is_piped_onto_two_volumes_as_in_compose(jobs, workspace, new):
    new.root.mkdir()
    script = """
        mount -t tmpfs tmpfs "$2" && mkdir "$2/models" && mount -t tmpfs tmpfs "$2/models" || exit 9
        "$1" -m segwright workspace backup - |
            SEGWRIGHT_HOME="$2" "$1" -m segwright workspace restore -
        diff -r -x locks -x queue -x uploads -x cache "$SEGWRIGHT_HOME" "$2"
    """
    private = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        missing("this user may not mount a tmpfs")
    subprocess.run([*private, "sh", "-ec", script, "sh", sys.executable, new.root], check=True)
