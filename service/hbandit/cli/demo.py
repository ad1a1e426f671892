"""`hbandit demo`."""

import os
import signal
import socket
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Annotated

import typer

from hbandit import Client, HbanditError
from hbandit.cli.failure import fail
from hbandit.cli.options import Published
from hbandit.cli.serve import serve

_HOST = "127.0.0.1"
_USUAL_PORT = 8000
# Each scenario with the name of its experiments, and the algorithm that was published for it.
_SCENARIOS = {
    "S1": ("S1-student-noise-20-arms", "menu"),
    "S2": ("S2-student-noise-100-arms", "menu"),
    "S3": ("S3-pareto-payoffs-20-arms", "tofu"),
    "S4": ("S4-pareto-payoffs-100-arms", "tofu"),
}
_SHOP = "shop-checkout-offer"
_VISITORS_PER_ROUND = 3
_BATCH = 20


def demo(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: 8000, or a free one if that is taken.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=200, max=20_000, help="Decisions in each scenario.")] = 2000,
    stay: Annotated[bool, typer.Option("--stay/--exit", help="Keep serving after the outcome.")] = True,
    published: Published = False,
) -> None:
    """Serve, replay the scenarios S1 to S4 and a shop over HTTP, print the outcome, and stay up.

    The database is thrown away at the end, unless HBANDIT_DATABASE_URL names one.
    """
    port = _free_port(port)
    # Both end the service as Ctrl+C does, even in a background job, so that the folder is removed.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    shown: Future[None] = Future()

    def show() -> None:
        try:
            _show(f"http://{_HOST}:{port}", rounds, stay, published)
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


def _show(url: str, rounds: int, stay: bool, published: bool) -> None:
    from hbandit.simulator import report
    from hbandit.simulator.replay import Pace
    from hbandit.simulator.shop import run_shop
    from hbandit.simulator.study import Study
    from hbandit.simulator.worlds import instances

    key = os.environ.get("HBANDIT_ADMIN_KEYS", "").strip(", ").partition(",")[0]
    studies = [
        Study(name, instances(name, 1, rounds), ["auto", own], {}, published)
        for name, (_, own) in _SCENARIOS.items()
    ]
    visitors = _VISITORS_PER_ROUND * rounds
    with Client(url, key, timeout=120, retries=100) as client:
        taken = {experiment["name"] for experiment in client.list_experiments()}
        shop = _unused(_SHOP, taken)
        typer.echo(f"Replaying four heavy-tailed scenarios and a shop against {url}\n")
        with report.progress(sum(study.decisions for study in studies) + visitors) as advance:
            for study, (label, _) in zip(studies, _SCENARIOS.values(), strict=True):
                names = {policy: _unused(f"{label}-{policy}", taken) for policy in study.runs}
                study.run(Pace(batch=_BATCH), client, advance, names)
            versus = run_shop(client, shop, visitors, advance)
    report.print_table(studies)
    typer.echo(
        "menu and tofu were given the true bounds, and the papers' constants keep them exploring."
        if published
        else "No policy was told anything about the payoffs. --published gives the papers' constants."
    )
    if versus and versus["relative"] is not None:
        gain, verdict = f"{versus['relative']:+.0%}", versus["verdict"] or "still open"
        typer.echo(
            f"\nThe shop had {visitors:,} visitors. Against a control with no offer, those whose offer"
        )
        typer.echo(f"auto chose brought {gain} revenue. The verdict: {verdict}.")
    if stay:
        typer.echo(f"\nDashboard: {url}/\nThe shop:  {url}/?experiment={shop}\nAPI:       {url}/docs")
        typer.echo("Press Ctrl+C to stop.")


def _unused(name: str, taken: set[str]) -> str:
    """A database that is kept may hold the experiments of an earlier demo."""
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(each for each in names if each not in taken)
