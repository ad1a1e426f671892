"""How a command reaches a service."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from hbandit import Client, HbanditError
from hbandit.cli.failure import fail

Experiment = Annotated[str, typer.Argument(help="The experiment's name.")]
Url = Annotated[str, typer.Option(envvar="HBANDIT_URL", help="The service.")]
Key = Annotated[str | None, typer.Option(envvar="HBANDIT_KEY", help="The service's admin key.")]
DEFAULT_URL = "http://127.0.0.1:8000"

# Long enough to ride out a restart of the service.
_PATIENCE_SECONDS = 60
_RETRIES = 30


@contextmanager
def connected(url: str, key: str | None) -> Iterator[Client]:
    """A client, in a block where any failure ends the command with its cause."""
    try:
        with Client(url, key, retries=4) as client:
            yield client
    except HbanditError as error:
        needs_key = error.status in (401, 403) and error.code != "foreign_host"
        fail("the service needs an admin key; give it with --key or HBANDIT_KEY" if needs_key else str(error))
    except BrokenPipeError:
        # As in `hbandit export NAME | head`, which Typer ends quietly.
        raise
    except OSError as error:
        fail(str(error))


def patient_client(url: str, key: str | None) -> Client:
    """Fails at once if the address or key is wrong, and is patient afterwards."""
    with connected(url, key) as probe:
        try:
            probe.get_experiment("simulator")
        except HbanditError as error:
            if error.code != "unknown_experiment":
                raise
    return Client(url, key, timeout=_PATIENCE_SECONDS, retries=_RETRIES)
