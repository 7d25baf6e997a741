"""Named tokens, of which the workspace keeps only hashes."""

import hashlib
import hmac
import logging
import secrets
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from segwright_shared.atomic import staged
from segwright_shared.errors import InputError, NotFoundError, SegwrightError
from segwright_shared.records import StoredRecord
from segwright_shared.settings import Settings
from segwright_shared.workspace.locks import lock
from segwright_shared.workspace.paths import Workspace, checked_name

Scope = Literal["segment", "manage"]
FIRST, ENVIRONMENT = "first", "SEGWRIGHT_MANAGE_TOKEN"

log = logging.getLogger(__name__)


class Token(StoredRecord):
    """`segment` reads cards and segments, and sees only its own jobs. `manage` does everything.

    A name can be used again, or be a DICOM caller's too, so jobs belong to the `id`.
    """

    name: str
    id: str = Field(default_factory=lambda: f"id.{secrets.token_hex(8)}")
    scope: Scope
    sha256: str
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))


class TokenStore:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.folder = workspace.tokens
        self.first_file = workspace.first_token
        self.from_environment = (Settings().manage_token or "").strip()

    def all(self) -> list[Token]:
        tokens = []
        for path in sorted(self.folder.glob("[!.]*.json")):
            try:
                tokens.append(Token.read(path))
            except SegwrightError, FileNotFoundError:
                log.warning("The token %s cannot be read, and lets nobody in.", path.stem)
        if secret := self.from_environment:
            tokens.append(
                Token(name=ENVIRONMENT, id=ENVIRONMENT, scope="manage", sha256=_hash(secret))
            )
        return tokens

    def find(self, secret: str) -> Token | None:
        digest = _hash(secret)
        return next((each for each in self.all() if hmac.compare_digest(each.sha256, digest)), None)

    def create(self, name: str, scope: Scope) -> str:
        """Make a token and return its secret, which cannot be shown again."""
        with lock(self.workspace, "tokens"):
            if checked_name(name) in (FIRST, ENVIRONMENT, *(each.name for each in self.all())):
                raise InputError(f"The token name {name!r} is taken. Choose another.")
            secret = _new_secret()
            self._store(name, scope, secret)
        return secret

    def revoke(self, name: str) -> None:
        if name == ENVIRONMENT:
            raise InputError(f"Unset {ENVIRONMENT} and restart the gateway to revoke it.")
        try:
            (self.folder / f"{checked_name(name)}.json").unlink()
        except FileNotFoundError:
            raise NotFoundError(f"There is no token {name!r}.") from None
        if name == FIRST:
            self.first_file.write_text("")

    def first(self) -> str | None:
        """The secret that signs the owner in: made once, and None after it has been revoked."""
        if self.from_environment:
            return self.from_environment
        with lock(self.workspace, "tokens"):
            if not self.first_file.exists():
                secret = _new_secret()
                self._store(FIRST, "manage", secret)
                with staged(self.first_file) as draft:
                    draft.touch(mode=0o600)
                    draft.write_text(f"{secret}\n")
            return self.first_file.read_text().strip() or None

    def _store(self, name: str, scope: Scope, secret: str) -> None:
        Token(name=name, scope=scope, sha256=_hash(secret)).write(self.folder / f"{name}.json")


def _new_secret() -> str:
    return f"sw_{secrets.token_urlsafe(32)}"


def _hash(secret: str) -> str:
    """A random 256-bit secret needs no slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()
