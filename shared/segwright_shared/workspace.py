"""Where things are kept under `SEGWRIGHT_HOME`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from segwright_shared.errors import InputError
from segwright_shared.settings import Settings

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"


def checked_name(name: str) -> str:
    """A user's name for something, safe as a folder's name and in a Triton config."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            f"{name[:80]!r} cannot be a name. Use up to 64 letters, digits, '-' and '_', "
            "starting with a letter or digit."
        )
    return name


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def from_settings(cls) -> Self:
        root = Settings().home.expanduser().absolute()
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return cls(root)

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    @property
    def searches(self) -> Path:
        return self.root / "searches"

    @property
    def models(self) -> Path:
        """Triton's model repository: one folder per published version."""
        return self.root / "models"

    @property
    def jobs(self) -> Path:
        return self.root / "jobs"
