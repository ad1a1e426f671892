"""`hbandit serve` and `hbandit migrate`."""

import asyncio
import os
from contextlib import nullcontext
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from hbandit.cli.failure import fail

if TYPE_CHECKING:
    from hbandit.settings import ServiceSettings

_DRAIN_SECONDS = 20
# Longer than the usual 60 s of a load balancer, which must be the one to close an idle connection.
_KEEP_ALIVE_SECONDS = 75


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes. More than one needs Postgres.")] = 1,
) -> None:
    """Bring the schema of HBANDIT_DATABASE_URL up to date, and serve it. Default: a SQLite file here."""
    import uvicorn

    from hbandit.logs import log_config
    from hbandit.web.guard import is_loopback

    settings = _read_settings()
    if not (settings.has_keys or settings.allow_no_keys or is_loopback(host)):
        fail(
            f"without keys, anyone who reaches {host} could read and delete everything; "
            "set HBANDIT_ADMIN_KEYS or, on a network that you trust, HBANDIT_ALLOW_NO_KEYS=true"
        )
    if workers > 1 and settings.sqlite_path:
        fail("SQLite has one writer, so it takes one worker; for more, set HBANDIT_DATABASE_URL to Postgres")
    _migrate(settings)
    with TemporaryDirectory(prefix="hbandit-metrics-") if workers > 1 else nullcontext() as shared_metrics:
        if shared_metrics:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared_metrics
        uvicorn.run(
            "hbandit.web.app:create_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            lifespan="on",
            ws="none",
            log_config=log_config(settings.log_level),
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )


def migrate(
    distribute: Annotated[
        bool,
        typer.Option(
            "--distribute", help="Also shard the tables over a Citus cluster. Stop all replicas first."
        ),
    ] = False,
) -> None:
    """Bring the schema of HBANDIT_DATABASE_URL up to date."""
    typer.echo(f"The schema is at revision {_migrate(_read_settings(), distribute=distribute)}.")
    if distribute:
        typer.echo("The tables are distributed by experiment.")


def _read_settings() -> "ServiceSettings":
    from pydantic import ValidationError

    from hbandit.settings import ServiceSettings

    try:
        return ServiceSettings()
    except ValidationError as error:
        fault = error.errors()[0]
        fail(f"HBANDIT_{str(fault['loc'][0]).upper()}: {fault['msg'].removeprefix('Value error, ')}")


def _migrate(settings: "ServiceSettings", *, distribute: bool = False) -> str:
    from hbandit.engine import core
    from hbandit.refusals import DatabaseUnavailable, Refusal

    if settings.sqlite_path:
        typer.echo(f"Database: {settings.sqlite_path}")
    try:
        return asyncio.run(core.migrate(settings, distribute=distribute))
    except DatabaseUnavailable as error:
        fail(f"cannot use the database at HBANDIT_DATABASE_URL: {error.reason}")
    except Refusal as error:
        fail(error.detail)
