"""`pacs.yaml` in the workspace: who may send, which model runs, and where results go."""

import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    ValidationError,
    model_validator,
)

from segwright_gateway.jobs.review import Hold
from segwright_inference.outputs.formats import FORMATS
from segwright_shared.errors import InputError
from segwright_shared.records import FrozenRecord, validation_message
from segwright_shared.user_files import refuse_repeated_keys
from segwright_shared.workspace.paths import NAME_PATTERN, Workspace


def _checked_title(title: str) -> str:
    if not re.fullmatch(r"[ -~]{1,16}", title.strip()) or "\\" in title:
        raise ValueError("an AE title has 1 to 16 ASCII characters, and no backslash")
    return title.strip()


AeTitle = Annotated[str, AfterValidator(_checked_title)]
type OneOrMore[T] = Annotated[
    tuple[T, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
if TYPE_CHECKING:
    DicomFormat = str
else:
    DicomFormat = Literal[*(name for name, row in FORMATS.items() if row.is_dicom)]
Host = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]+$")]
Port = Annotated[int, Field(ge=1, le=65535)]


class Caller(FrozenRecord):
    ae_title: AeTitle
    host: Host


class Listener(FrozenRecord):
    """Receives C-STORE and C-ECHO, from `callers` only."""

    ae_title: AeTitle = "SEGWRIGHT"
    host: Host = "127.0.0.1"
    port: Port = 11112
    callers: tuple[Caller, ...] = Field(min_length=1)


class Archive(FrozenRecord):
    """Reached by DICOMweb at `url`, or by C-STORE at `ae_title`, `host` and `port`."""

    url: HttpUrl | None = None
    user: str | None = None
    password: SecretStr | None = None
    password_file: FilePath | None = None
    ae_title: AeTitle | None = None
    host: Host | None = None
    port: Port | None = None

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        dimse = (self.ae_title, self.host, self.port)
        if any(dimse) if self.url else not all(dimse):
            raise ValueError("give either url, or all of ae_title, host and port")
        return self

    @property
    def secret(self) -> str | None:
        if self.password_file:
            return self.password_file.read_text(encoding="utf-8-sig").strip()
        return self.password.get_secret_value() if self.password else None


class Rule(FrozenRecord):
    """A study matches if one of its series meets every condition that is given.

    Without `formats`, a job's usual ones are written. `hold` says which results wait for a review.
    """

    model: str = Field(pattern=rf"^{NAME_PATTERN}(:[0-9]+)?$")
    sender: OneOrMore[str] = ()
    modality: OneOrMore[str] = ()
    body_part: OneOrMore[str] = ()
    description: OneOrMore[str] = ()
    formats: OneOrMore[DicomFormat] | None = None
    send_to: OneOrMore[str] = ()
    hold: Hold = "none"


class PacsSettings(FrozenRecord):
    quiet_s: float = Field(default=30, gt=0, le=86400)
    listener: Listener | None = None
    archives: dict[Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")], Archive] = Field(
        default_factory=dict
    )
    rules: tuple[Rule, ...] = (Rule(model="cardiac"),)

    @model_validator(mode="after")
    def _knows_its_archives(self) -> Self:
        if unknown := {name for rule in self.rules for name in rule.send_to} - set(self.archives):
            raise ValueError(f"send_to names {min(unknown)!r}, which is not among the archives")
        return self

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        path = workspace.pacs_settings
        return cls.read(path) if path.exists() else cls()

    @classmethod
    def read(cls, path: Path) -> Self:
        """Errors do not quote the file, which may hold a password."""
        try:
            return cls.model_validate(_parsed(path.read_bytes()))
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(f"{path.name}, line {line}: {error.problem}.") from None
        except yaml.YAMLError:
            raise InputError(f"{path.name} is not UTF-8 text.") from None
        except ValidationError as error:
            raise InputError(f"{path.name}: {validation_message(error)}.") from None
        except OSError as error:
            raise InputError(f"{path.name} cannot be read: {error.strerror}.") from None

    @property
    def ae_title(self) -> str:
        return self.listener.ae_title if self.listener else "SEGWRIGHT"


@lru_cache(maxsize=1)
def _parsed(content: bytes) -> object:
    """The gateway reads the file several times a second."""
    return yaml.load(content, _Loader) or {}


class _Loader(yaml.BaseLoader):
    """Values stay text, so a title such as NO or 0012 is not altered. No key may be repeated."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        refuse_repeated_keys(node)
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value != ""}
