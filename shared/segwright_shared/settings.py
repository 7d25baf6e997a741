"""Settings, read from `SEGWRIGHT_*` environment variables."""

from pathlib import Path
from urllib.parse import quote

from pydantic import Field, FilePath, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from segwright_shared.errors import InputError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SEGWRIGHT_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: Path.home() / ".segwright")
    broker_url: str | None = Field(default=None, pattern="^rediss?://")
    broker_password_file: FilePath | None = None
    triton_url: str | None = None
    token: str | None = None  # What a client sends. A gateway never reads it.
    manage_token: str | None = None
    log_level: str = Field(default="info", pattern="(?i)^(info|warning|error)$")
    max_upload_mb: int = Field(default=4096, gt=0)
    max_running_requests: int = Field(default=2, gt=0)
    max_waiting_requests: int = Field(default=14, ge=0)
    max_queued_jobs: int = Field(default=500, gt=0)
    keep_jobs_hours: float = Field(default=72, gt=0)

    def __init__(self) -> None:
        try:
            super().__init__()
        except ValidationError as error:  # Its own text would quote the value: maybe a password.
            fault = error.errors()[0]
            raise InputError(
                f"SEGWRIGHT_{fault['loc'][0]}".upper() + f": {fault['msg']}."
            ) from None

    @property
    def broker_address(self) -> str | None:
        """The broker's URL, with the password from its file if one is named."""
        if not (self.broker_url and self.broker_password_file):
            return self.broker_url
        password = quote(self.broker_password_file.read_text().strip(), safe="")
        return self.broker_url.replace("://", f"://:{password}@", 1)
