"""Entries unpacked into an empty workspace: all of them, checked, or none."""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from segwright.backups.snapshot import MANIFEST, Entry, Manifest
from segwright_shared.atomic import sync
from segwright_shared.errors import InputError, SegwrightError
from segwright_shared.workspace.locks import can_lock
from segwright_shared.workspace.paths import Workspace

CHUNK_BYTES = 2**20


def unpack(entries: Iterable[Entry], workspace: Workspace) -> Manifest:
    with _staging(workspace):
        hashes = {
            entry.name: _write((entry, content), _draft(workspace, entry.name))
            for entry, content in entries
        }
        if not hashes.pop(MANIFEST, None):
            raise damaged()
        try:
            manifest = Manifest.read(workspace.restoring / MANIFEST)
        except SegwrightError:
            raise InputError("The backup is damaged, or is from a newer Segwright.") from None
        if not manifest.entries.items() <= hashes.items():
            raise damaged()
        # These were deleted from the workspace while it was being copied.
        for name in [MANIFEST, *sorted(hashes.keys() - manifest.entries.keys(), reverse=True)]:
            _remove(_draft(workspace, name))
    return manifest


def damaged() -> InputError:
    return InputError(
        "This is not a whole backup from `segwright workspace backup`: it is damaged, cut short, "
        "or another kind of file. Nothing was restored."
    )


@contextmanager
def _staging(workspace: Workspace) -> Iterator[None]:
    """No command or service starts on the workspace until `workspace.restoring` has gone."""
    drafts = workspace.restoring_models, workspace.restoring
    workspace.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    _check_empty(workspace)
    workspace.locks.mkdir(exist_ok=True)
    with (workspace.locks / "restore").open("a") as guard:
        if not can_lock(guard, fcntl.LOCK_EX):
            raise InputError(f"{workspace.root} is already being restored.")
        _check_empty(workspace)
        with suppress(PermissionError):  # A mount that belongs to someone else.
            workspace.root.chmod(0o700)
        try:
            for draft in drafts:
                _remove(draft)
                draft.mkdir(parents=True)
            yield
            _check_empty(workspace)
            for path in (path for draft in drafts for path in draft.rglob("*")):
                sync(path)
        except BaseException:
            for draft in drafts:
                _remove(draft)
            raise
        for private in (workspace.jobs, workspace.pacs):
            if (draft := _draft(workspace, private.name)).exists():
                draft.chmod(0o700)
        for draft in drafts:
            for path in list(draft.iterdir()):
                path.rename(draft.parent / path.name)
            draft.rmdir()
            sync(draft.parent)


def _check_empty(workspace: Workspace) -> None:
    found = [path for path in workspace.contents() if path != workspace.models]
    found += [path for path in workspace.models.glob("[!.]*") if path.name != "lost+found"]
    if found:
        raise InputError(
            f"{workspace.root} is not empty: it holds {workspace.relative(found[0])}. Nothing is "
            "ever overwritten, so use a new folder, or in compose new volumes."
        )


def _draft(workspace: Workspace, name: str) -> Path:
    """Where an entry is unpacked. No name leads outside, and no entry can be a link."""
    path = PurePosixPath(name)
    if path.is_absolute() or not path.parts or any(part[0] == "." for part in path.parts):
        raise damaged()
    top, *rest = path.parts
    if not workspace.is_kept(workspace.root / top):
        raise damaged()
    if top == workspace.models.name:
        return workspace.restoring_models.joinpath(*rest)
    return workspace.restoring / path


def _write(given: Entry, path: Path) -> str | None:
    entry, content = given
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
            path.chmod(entry.mode & 0o777 | 0o700)
            return None
        with path.open("wb") as file:
            for start in range(0, entry.size, CHUNK_BYTES):
                file.write(content.read(min(CHUNK_BYTES, entry.size - start)))
        path.chmod(entry.mode & 0o666 | 0o600)
        os.utime(path, (entry.mtime, entry.mtime))  # Jobs expire by their files' times.
    except FileExistsError, IsADirectoryError, NotADirectoryError, OverflowError, ValueError:
        raise damaged() from None
    return content.sha256.hexdigest()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
