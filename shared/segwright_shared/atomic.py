"""Writes that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to make a file or folder at; then sync and rename it.

    A file replaces its predecessor. A folder never does: the rename raises `OSError`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _hidden(path)
    try:
        yield draft
        for written in (*draft.rglob("*"), draft):
            sync(written)
        draft.replace(path)
        sync(path.parent)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def remove(folder: Path) -> None:
    """It is renamed first, so that it is gone at once and never seen in part."""
    shutil.rmtree(folder.rename(_hidden(folder)), ignore_errors=True)


def _hidden(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
