"""The one-shot services of docker-compose.yml: `python -m segwright.deployment STEP FOLDER`."""

import secrets
import sys
from pathlib import Path

from segwright_gateway.tokens import Tokens
from segwright_shared.models import Models
from segwright_shared.records import staged
from segwright_shared.workspace import Workspace


def make_secrets(workspace: Workspace, folder: Path) -> None:
    """Redis's password and the first token, once. Redis keeps nothing: the workspace does."""
    password = _password(folder / "redis-password")
    _write(folder / "redis.conf", f'requirepass {password}\nsave ""\nappendonly no\n')
    Tokens(workspace).first()
    workspace.models.mkdir(exist_ok=True)
    Models(workspace).names()


def _password(path: Path) -> str:
    if not path.exists():
        _write(path, secrets.token_hex(24))
    return path.read_text().strip()


def _write(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.touch(mode=0o600)
        draft.write_text(text)


STEPS = {"secrets": make_secrets}

if __name__ == "__main__":
    STEPS[sys.argv[1]](Workspace.from_settings(), Path(sys.argv[2]))
