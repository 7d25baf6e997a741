"""Settings, read from `SEGWRIGHT_*` environment variables."""

from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SEGWRIGHT_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: Path.home() / ".segwright")
    broker_url: str | None = None
    triton_url: str | None = None
    token: str | None = None
