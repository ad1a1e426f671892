"""What heavy requests cost their own server, and its other callers."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from statistics import median
from threading import Event
from time import perf_counter

import httpx
import numpy as np
import orjson

from benchmarks.load import refusals
from benchmarks.load.processes import megabytes, reset_peak
from benchmarks.load.traffic import ARMS, AT_ONCE, Body, play, wrk
from benchmarks.pages import table
from tests.support.postgres import Cluster
from tests.support.server import Server
from tests.support.traffic import connect, read

_RNG = np.random.default_rng(0)
_CONTEXT = {f"field-{number}": number / 7 for number in range(64)}


def _catalogue(size: int, features: int = 4) -> list[Body]:
    values = _RNG.random((size, features)).tolist()
    return [
        {"id": f"item-{at}", "features": {f"f{k}": x for k, x in enumerate(row)}}
        for at, row in enumerate(values)
    ]


@contextmanager
def repeating(work: Callable[[], object]) -> Iterator[None]:
    """Does `work` again and again, for the length of the block."""
    stopping = Event()

    def repeat() -> None:
        while not stopping.is_set():
            work()

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(repeat)
        try:
            yield
        finally:
            stopping.set()
        running.result()


def measure_refusals(cluster: Cluster, seconds: int, rounds: int) -> str:
    return table(refusals.HEADER, refusals.measure())


def measure(cluster: Cluster, seconds: int, rounds: int) -> str:
    rows = []
    for part in (_neighbours, _large_answer, _large_set, _cold_start):
        with Server(cluster.new_database()) as server:
            rows += part(server, seconds, rounds)
    return table(["Measure", "Figure", "Baseline", "Ratio"], rows)


def _row(label: str, figure: float, baseline: float, unit: str) -> tuple[str, ...]:
    return label, f"{figure:,.1f} {unit}", f"{baseline:,.1f} {unit}", f"{figure / baseline:.2f}"


def _neighbours(server: Server, seconds: int, rounds: int) -> Iterator[tuple[str, ...]]:
    light = {"experiment": server.create(arms=ARMS)}
    arms = _catalogue(20_000)
    name = server.create(arms=arms, **AT_ONCE)
    play(server, name, 20, lambda: {"context": _CONTEXT})
    for label, fields in (("its own", {}), ("sent each time", {"arms": arms})):
        body = orjson.dumps({"experiment": name, "context": _CONTEXT, "count": 3, **fields})
        idle, beside = [], []
        for _ in range(min(rounds, 3)):
            idle.append(wrk(server, "/select", light, seconds, connections=1).p99_ms)
            with connect(server.url) as http, repeating(partial(_select, http, body)):
                beside.append(wrk(server, "/select", light, seconds, connections=1).p99_ms)
        label = f"A light experiment's p99 beside selects from 20,000 arms ({label}), against its idle p99"
        yield _row(label, median(beside), median(idle), "ms")


def _select(http: httpx.Client, body: bytes) -> None:
    http.post("/select", content=body).raise_for_status()


def _large_answer(server: Server, seconds: int, rounds: int) -> Iterator[tuple[str, ...]]:
    request = {"experiment": server.create(arms=list(range(20_000))), "explain": True}
    idle = megabytes(server)
    reset_peak(server)
    with server.http.stream("POST", "/select/batch", json={"requests": [request] * 1000}) as answer:
        size = sum(map(len, answer.raise_for_status().iter_bytes())) / 1e6
    if server.get(f"/experiments/{request['experiment']}")["counts"]["decisions"] != 1000:
        raise RuntimeError("some selects of the batch failed")
    label = "Peak memory above idle for 1,000 explained selects from 20,000 ids, against the answer's size"
    yield _row(label, megabytes(server, "VmHWM") - idle, size, "MB")


def _large_set(server: Server, seconds: int, rounds: int) -> Iterator[tuple[str, ...]]:
    request = {"experiment": server.create(arms=_catalogue(20_000, 24), policy={"name": "uniform"})}
    first = _timed(lambda: server.post("/select", **request))
    batch = _timed(lambda: server.post("/select/batch", requests=[request] * 100))
    yield _row(
        "100 selects in a batch from an arm set of 12 MB, against the first select",
        1000 * batch,
        1000 * first,
        "ms",
    )


def _cold_start(server: Server, seconds: int, rounds: int) -> Iterator[tuple[str, ...]]:
    name, catalogue = server.create(**AT_ONCE), _catalogue(5000)

    def offer() -> Body:
        return {"arms": [catalogue[at] for at in _RNG.choice(5000, 4000, replace=False)]}

    for _ in range(30):
        play(server, name, 10, offer)
    select = {"experiment": name, **offer()}
    server.restart()
    cold = _timed(lambda: server.post("/select", **select))
    server.kill()
    server.sql("DELETE FROM snapshots")
    server.start()
    whole = _timed(lambda: read(server, f"/experiments/{name}/state"))
    yield _row(
        "The first select after a kill, with 300 offers of 4,000 arms in the log, against replaying them",
        cold,
        whole,
        "s",
    )


def _timed(work: Callable[[], object]) -> float:
    started = perf_counter()
    work()
    return perf_counter() - started
