"""Throughput and latency, each as a ratio to its baseline in the same run."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

from benchmarks.load.traffic import (
    ARMS,
    AT_ONCE,
    DIMENSION,
    ITEMS,
    Body,
    Timing,
    drawn_from,
    new_items,
    play,
    register,
    wrk,
)
from benchmarks.pages import table
from hbandit import Client
from tests.support.postgres import Cluster
from tests.support.server import Server, eventually

BARE = (sys.executable, str(Path(__file__).with_name("bare.py")))
# Far more than a server remembers whole, so that none costs less for having come before.
OFFERS = 6000

# A label, a unit, and how to measure hbandit and the baseline.
Pair = tuple[str, str, Callable[[], float], Callable[[], float]]


def measure(cluster: Cluster, seconds: int, rounds: int) -> str:
    with (
        Server(cluster.new_database()) as service,
        Server(cluster.new_database(), command=BARE) as bare,
        Server(service.database_url, "--workers", "2") as two_workers,
    ):
        pairs = [*_throughputs(service, bare, two_workers, seconds), *_latencies(service, bare, seconds)]
        runs = defaultdict(list)
        for _ in range(rounds):
            for label, _, ours, baseline in pairs:
                runs[label].append((ours(), baseline()))
    rows = []
    for label, unit, *_ in pairs:
        style = ".2f" if unit == " ms" else ",.0f"
        figures = (f"{median(side):{style}}{unit}" for side in zip(*runs[label], strict=True))
        rows.append((label, *figures, f"{median(ours / baseline for ours, baseline in runs[label]):.2f}"))
    return table(["Measure", "hbandit", "Baseline", "Ratio"], rows)


def _selects(service: Server, offer: Callable[[], Body], **settings: object) -> Callable[[], Body]:
    """For a new experiment that has learned from such offers."""
    return _after_learning(service, service.create(dimension=DIMENSION, **AT_ONCE, **settings), offer)


def _after_learning(service: Server, name: str, offer: Callable[[], Body]) -> Callable[[], Body]:
    play(service, name, 1000, offer)
    eventually(lambda: service.get(f"/experiments/{name}/state")["observations"] == 1000)
    return lambda: {"experiment": name, **offer()}


def _new_selects(
    select: Callable[[], Body], seconds: int, connections: int = 64
) -> Callable[[Server], Timing]:
    bodies = [select() for _ in range(OFFERS)]
    return lambda server: wrk(server, "/select", bodies, seconds, connections)


def _throughputs(service: Server, bare: Server, two_workers: Server, seconds: int) -> Iterator[Pair]:
    def rate(server: Server, body: Body, path: str = "/select") -> Callable[[], float]:
        return lambda: wrk(server, path, body, seconds).rate

    drawn = _new_selects(_selects(service, partial(drawn_from, ITEMS)), seconds)
    # Both of its workers have yet to load the experiment, and to read its arms.
    for _ in range(3):
        drawn(two_workers)
    repeated = _selects(service, lambda: {"arms": ARMS})()
    sticky = _selects(service, lambda: {"arms": ARMS}, sticky_seconds=3600)()
    yield (
        "`/select` on a recommender's traffic with two workers, against one",
        "/s",
        lambda: drawn(two_workers).rate,
        lambda: drawn(service).rate,
    )
    yield (
        "`/select` with repeated arms and no context, against its bare route",
        "/s",
        rate(service, repeated),
        rate(bare, repeated),
    )
    yield (
        "The same in batches of 100, against single requests",
        "/s",
        # wrk counts only finished requests, and 64 batches that share the server would outlast the run.
        lambda: 100 * wrk(service, "/select/batch", {"requests": [repeated] * 100}, seconds, 4).rate,
        rate(service, repeated),
    )
    prefixes = iter(range(10**6))
    yield (
        "The same for a new sticky unit each time, against no unit",
        "/s",
        lambda: rate(service, sticky | {"unit": f"{next(prefixes)}-@"})(),
        rate(service, repeated),
    )


def _latencies(service: Server, bare: Server, seconds: int) -> Iterator[Pair]:
    def lone_p99(server: Server, path: str, body: Body) -> Callable[[], float]:
        return lambda: wrk(server, path, body, seconds, connections=1).p99_ms

    def from_catalogue(size: int) -> Callable[[], float]:
        name = service.create(dimension=DIMENSION, **AT_ONCE)
        offer = partial(drawn_from, register(service, name, new_items(size)), 200)
        timed = _new_selects(_after_learning(service, name, offer), seconds, connections=1)
        timed(service)
        return lambda: timed(service).median_ms

    yield (
        "A select of 200 bare ids from a catalogue of 100,000, against one of 200",
        " ms",
        from_catalogue(100_000),
        from_catalogue(200),
    )
    select = _selects(service, lambda: {"arms": ARMS})()
    yield (
        "A lone client's p99, against that of a bare route that commits one row",
        " ms",
        lone_p99(service, "/select", select),
        lone_p99(bare, "/commit", select),
    )
    yield (
        "A select and its feedback from the Python client, against two httpx calls to that route",
        " ms",
        partial(_client_round, service, select["experiment"]),
        lambda: _median_ms(lambda: [bare.post("/commit", **body) for body in (select, {"experiment": "x"})]),
    )


def _client_round(service: Server, name: str) -> float:
    with Client(service.url) as client:
        return _median_ms(lambda: client.feedback(name, client.select(name, ARMS).decision_id, 1.5))


def _median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(200):
        started = perf_counter()
        work()
        times.append(1000 * (perf_counter() - started))
    return median(times)
