"""The one-shot services of docker-compose.yml: `python -m segwright.deployment STEP FOLDER`."""

import json
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from segwright_gateway.tokens import TokenStore
from segwright_shared.atomic import staged
from segwright_shared.errors import NotFoundError
from segwright_shared.models.registry import ModelRegistry
from segwright_shared.workspace.paths import Workspace


def make_secrets(workspace: Workspace, folder: Path) -> None:
    """Redis's password and the first token, once. Redis keeps nothing: the workspace does."""
    password = _password(folder / "redis-password")
    _write(folder / "redis.conf", f'requirepass {password}\nsave ""\nappendonly no\n')
    TokenStore(workspace).first()
    workspace.models.mkdir(exist_ok=True)
    ModelRegistry(workspace).names()


def connect_orthanc(workspace: Workspace, folder: Path, gateway: str, orthanc: str) -> None:
    """Introduce a trial Orthanc and the gateway, given by their URLs. A pacs.yaml is left alone."""
    password, tokens = _password(folder / "password"), TokenStore(workspace)
    if not (folder / "orthanc.json").exists():
        with suppress(NotFoundError):
            tokens.revoke("orthanc")
        server = [f"{gateway}/dicom-web/", "orthanc", tokens.create("orthanc", "segment")]
        configuration = {
            "Name": "Segwright's trial PACS",
            "StorageDirectory": str(folder / "storage"),
            "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
            "HttpPort": urlsplit(orthanc).port,
            "RemoteAccessAllowed": True,
            "AuthenticationEnabled": True,
            "RegisteredUsers": {"orthanc": password},
            "DicomServerEnabled": False,
            "DicomWeb": {"Enable": True, "Servers": {"segwright": server}},
        }
        _write(folder / "orthanc.json", json.dumps(configuration, indent=1))
    if not (path := workspace.pacs_settings).exists():
        archive = {"url": f"{orthanc}/dicom-web", "user": "orthanc", "password": password}
        rule = {"model": "cardiac", "formats": ["seg", "sr", "capture"], "send_to": "orthanc"}
        _write(
            path, yaml.safe_dump({"quiet_s": 3, "archives": {"orthanc": archive}, "rules": [rule]})
        )


def _password(path: Path) -> str:
    if not path.exists():
        _write(path, secrets.token_hex(24))
    return path.read_text().strip()


def _write(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.touch(mode=0o600)
        draft.write_text(text)


STEPS: dict[str, Callable[..., None]] = {"secrets": make_secrets, "orthanc": connect_orthanc}

if __name__ == "__main__":
    STEPS[sys.argv[1]](Workspace.from_settings(), Path(sys.argv[2]), *sys.argv[3:])
