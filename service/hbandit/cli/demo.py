"""`hbandit demo`."""

import os
import signal
import socket
from concurrent.futures import Future
from contextlib import suppress
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Annotated

import typer

from hbandit import Client, HbanditError
from hbandit.cli.failure import fail
from hbandit.cli.serve import serve

_HOST = "127.0.0.1"
_USUAL_PORT = 8000
# Each scenario, with `auto` and the algorithm that was published for it.
_POLICIES = {"S1": "menu", "S2": "menu", "S3": "tofu", "S4": "tofu"}
_BATCH = 50


def demo(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: 8000, or a free one if that is taken.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=200, max=20_000, help="Decisions in each experiment.")] = 2000,
    stay: Annotated[bool, typer.Option("--stay/--exit", help="Keep serving after the outcome.")] = True,
) -> None:
    """Serve, replay the scenarios S1 to S4 over HTTP, print the outcome, and stay up.

    The database is thrown away at the end, unless HBANDIT_DATABASE_URL names one.
    """
    port = _free_port(port)
    # Both end the service as Ctrl+C does, even in a background job, so that the folder is removed.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    shown: Future[None] = Future()

    def show() -> None:
        try:
            _show(f"http://{_HOST}:{port}", rounds, stay)
        except Exception as error:
            shown.set_exception(error)
        if shown.done() or not stay:
            signal.raise_signal(signal.SIGTERM)

    with suppress(KeyboardInterrupt), TemporaryDirectory(prefix="hbandit-demo-") as folder:
        for name, value in {"DATABASE_URL": f"sqlite:///{folder}/demo.db", "LOG_LEVEL": "warning"}.items():
            os.environ[f"HBANDIT_{name}"] = os.environ.get(f"HBANDIT_{name}") or value
        # Loaded before the thread starts: two threads that import at once can meet a half-made module.
        import hbandit.simulator.report  # noqa: F401

        Thread(target=show, daemon=True).start()
        serve(_HOST, port)
    try:
        if shown.done():
            shown.result()
    except HbanditError as error:
        fail(str(error))


def _free_port(wanted: int | None) -> int:
    try:
        with socket.create_server((_HOST, _USUAL_PORT if wanted is None else wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        if wanted is not None:
            fail(
                f"cannot listen on port {wanted}: {os.strerror(error.errno or 0)}; choose another with --port"
            )
    return _free_port(0)


def _show(url: str, rounds: int, stay: bool) -> None:
    from hbandit.simulator import report
    from hbandit.simulator.replay import Pace
    from hbandit.simulator.study import Study
    from hbandit.simulator.worlds import instances

    key = os.environ.get("HBANDIT_ADMIN_KEYS", "").strip(", ").partition(",")[0]
    studies = [Study(name, instances(name, 1, rounds), ["auto", own], {}) for name, own in _POLICIES.items()]
    with Client(url, key, timeout=120, retries=100) as client:
        client.list_experiments()
        typer.echo(f"Replaying four heavy-tailed scenarios against {url}\n")
        with report.progress(sum(study.decisions for study in studies)) as advance:
            for study in studies:
                study.run(Pace(batch=_BATCH), client, advance)
    report.print_table(studies)
    typer.echo("auto, the default, was told nothing about the payoffs. menu and tofu were given")
    typer.echo("the true moment bounds; their worst-case guarantees keep them exploring longer.")
    if stay:
        typer.echo(f"\nDashboard: {url}/\nAPI:       {url}/docs\nPress Ctrl+C to stop.")
