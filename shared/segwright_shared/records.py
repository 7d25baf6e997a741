"""Stored records, and writes that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from segwright_shared.errors import SegwrightError

FORMAT_VERSION = 1


class Model(BaseModel):
    """An immutable value that refuses fields it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def but(self, **changes: object) -> Self:
        """A copy with some fields changed."""
        return self.model_copy(update=changes)


class Record(Model):
    """A value kept in the workspace as one JSON file."""

    format: int = Field(default=FORMAT_VERSION, le=FORMAT_VERSION)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise SegwrightError(
                f"{path} is damaged, or was written by a newer Segwright: {explain(error)}"
            ) from None

    def write(self, path: Path) -> None:
        with staged(path) as draft:
            draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")


def explain(error: ValidationError) -> str:
    """Every fault of a validation, on one line."""
    faults = ((".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors())
    return "; ".join(f"{field}: {text}" if field else text for field, text in faults)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to make a file or folder at; then sync and rename it.

    A file replaces its predecessor. A folder never does: the rename raises `OSError`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")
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


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
