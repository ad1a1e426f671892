"""The service's settings, read from HBANDIT_* environment variables."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from hbandit.database_url import read
from hbandit.libpq import PostgresUrl


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _check_url(url: str) -> str:
    read(url)
    return url


CommaSeparated = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class ServiceSettings(BaseSettings):
    """docs/operations.md describes each one."""

    model_config = SettingsConfigDict(
        env_prefix="HBANDIT_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    database_url: Annotated[str, AfterValidator(_check_url)] = Field(
        default="sqlite:///hbandit.db", repr=False
    )
    database_connections: int = Field(default=10, ge=2, le=1000)
    database_timeout_seconds: float = Field(default=4, ge=0.1, le=600)
    admin_keys: CommaSeparated = Field(default=[], repr=False)
    client_keys: CommaSeparated = Field(default=[], repr=False)
    allow_no_keys: bool = False
    allowed_hosts: CommaSeparated = []
    retention_days: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    live_models: int = Field(default=2000, ge=1)
    queue_depth: int = Field(default=20_000, ge=1)
    shutdown_delay_seconds: float = Field(default=0, ge=0, le=600)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @cached_property
    def database(self) -> Path | PostgresUrl:
        return read(self.database_url)

    @property
    def sqlite_path(self) -> Path | None:
        """The database's file, or None on Postgres."""
        return self.database if isinstance(self.database, Path) else None

    @property
    def has_keys(self) -> bool:
        return bool(self.admin_keys or self.client_keys)
