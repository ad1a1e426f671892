"""What a recommender's requests cost, beside bare routes, and the capacity that follows."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil
from statistics import median
from threading import Event
from time import perf_counter
from typing import NamedTuple

import numpy as np

from benchmarks.load.processes import cpu_seconds
from benchmarks.load.speed import BARE, OFFERS
from benchmarks.load.traffic import (
    AT_ONCE,
    DIMENSION,
    ITEMS,
    Body,
    drawn_from,
    play,
    register,
    send,
    with_named_features,
    wrk,
)
from benchmarks.pages import rewrite, table
from tests.support.postgres import Cluster
from tests.support.server import Server

_LEARNED, _PAGES_A_SECOND = 1000, 25
# Of the mean rate.
_PEAK = 3
_RNG = np.random.default_rng(0)


class Run(NamedTuple):
    """A figure for each label, and the server's CPU time for each request, item or row."""

    figures: tuple[float, ...]
    microseconds: float


class Pair(NamedTuple):
    labels: tuple[str, ...]
    unit: str
    ours: Callable[[], Run]
    baseline: Callable[[], Run]


def measure(cluster: Cluster, seconds: int, rounds: int) -> str:
    with Server(cluster.new_database()) as service, Server(cluster.new_database(), command=BARE) as bare:
        vectors, named, feedback = singly(service, bare, seconds)
        batches = in_batches(service, vectors.ours, seconds)
        pairs, runs = [vectors, named, batches, feedback, page(service, bare, seconds)], defaultdict(list)
        for _ in range(rounds):
            for pair in pairs:
                runs[pair].append((pair.ours(), pair.baseline()))
        learned = _batched_feedback(service)
    selects, reports, batched = (
        median(ours.figures[0] for ours, _ in runs[pair]) for pair in (vectors, feedback, batches)
    )
    rewrite(
        "benchmarks/performance.md",
        "capacity",
        capacity(_both(selects, reports), _both(batched, learned), reports, learned),
    )
    header = ["Measure", "hbandit", "Baseline", "Ratio", "Server CPU, µs each", "Baseline's"]
    return table(header, [row for pair in pairs for row in rows_of(pair, runs[pair])])


def _both(first_rate: float, second_rate: float) -> float:
    return 1 / (1 / first_rate + 1 / second_rate)


def _batched_feedback(service: Server) -> float:
    name = _learned(service, partial(drawn_from, ITEMS))
    selects = ([{"experiment": name, **drawn_from(ITEMS)} for _ in range(100)] for _ in range(100))
    batches = [
        [{"experiment": name, "decision_id": each["decision_id"], "payoff": 1.5} for each in decisions]
        for decisions in map(partial(send, service, "/select"), selects)
    ]
    started = perf_counter()
    return sum(len(send(service, "/feedback", batch)) for batch in batches) / (perf_counter() - started)


def capacity(singly: float, batched: float, reports: float, learned: float) -> str:
    """From decisions a second with their feedback, and from payoffs a second alone; singly and in batches."""
    rows = []
    for millions in (1, 10, 100, 1000):
        peak = millions * 1e6 * _PEAK / 86_400
        rows.append((f"{millions:,} million", f"{peak:,.0f}", ceil(peak / singly), ceil(peak / batched)))
    header = [
        "Decisions a day",
        "At the peak, per second",
        "Machines, with single requests",
        "Machines, with batches",
    ]
    limits = [
        (label, f"{rate:,.0f}", f"{rate * 86_400 / _PEAK / 1e6:,.0f} million")
        for label, rate in (
            ("Decisions with their feedback on one machine, in single requests", singly),
            ("The same in batches", batched),
            ("Payoffs on any number of machines, if one takes them all in single requests", reports),
            ("The same in batches", learned),
        )
    ]
    return (
        f"{table(header, rows)}\n\n{table(['One busy experiment', 'At most, per second', 'A day'], limits)}"
    )


def rows_of(pair: Pair, runs: list[tuple[Run, Run]]) -> Iterator[tuple[str, ...]]:
    style = ".2f" if pair.unit == " ms" else ",.0f"
    costs = [f"{median(run.microseconds for run in side):,.0f}" for side in zip(*runs, strict=True)]
    for place, label in enumerate(pair.labels):
        figures = [(ours.figures[place], baseline.figures[place]) for ours, baseline in runs]
        sides = (f"{median(side):{style}}{pair.unit}" for side in zip(*figures, strict=True))
        ratio = median(ours / baseline for ours, baseline in figures)
        yield label, *sides, f"{ratio:.2f}", *(["", ""] if place else costs)


def _rate(server: Server, path: str, body: Body | list[Body], seconds: int, items: int = 1) -> Run:
    began = cpu_seconds(server)
    # wrk counts only finished requests, and 64 batches that share the server would outlast the run.
    timing = wrk(server, path, body, seconds, connections=64 if items == 1 else 4)
    return Run((items * timing.rate,), 1e6 * (cpu_seconds(server) - began) / (items * timing.requests))


def _learned(server: Server, offer: Callable[[], Body]) -> str:
    """A new experiment that has learned from such offers."""
    name = server.create(dimension=DIMENSION, **AT_ONCE)
    play(server, name, _LEARNED, offer)
    return name


def singly(service: Server, bare: Server, seconds: int) -> Iterator[Pair]:
    for label, items in (
        ("`/select` on a recommender's traffic, against its bare route", ITEMS),
        ("The same with named features", with_named_features(ITEMS)),
    ):
        name = _learned(service, partial(drawn_from, items))
        bodies = [{"experiment": name, **drawn_from(items)} for _ in range(OFFERS)]
        yield Pair(
            (label,), "/s", *(partial(_rate, each, "/select", bodies, seconds) for each in (service, bare))
        )

    def report(name: str) -> Body:
        return {"experiment": name, "decision_id": "d@", "payoff": 1.5}

    def first_feedback() -> Run:
        """Each request has a decision of its own."""
        name, enough = (
            _learned(service, partial(drawn_from, ITEMS)),
            1.3 * bare_feedback().figures[0] * seconds,
        )
        for start in range(1, int(enough), 1000):
            ids = (f"d{number}" for number in range(start, start + 1000))
            send(
                service,
                "/select",
                ({"experiment": name, "decision_id": key, **drawn_from(ITEMS)} for key in ids),
            )
        run = _rate(service, "/feedback", report(name), seconds)
        if (
            service.get(f"/experiments/{name}/state")["observations"]
            < _LEARNED + 0.9 * run.figures[0] * seconds
        ):
            raise RuntimeError("some feedback was not learned")
        return run

    bare_feedback = partial(_rate, bare, "/feedback", report("x"), seconds)
    label = "`/feedback` on that traffic, learning included, against its bare route"
    yield Pair((label,), "/s", first_feedback, bare_feedback)


def new_films() -> list[Body]:
    genres = [f"genre-{number}" for number in range(18)]
    return [
        {
            "id": f"film-{number}",
            "features": {
                "price": round(_RNG.lognormal(1), 2),
                "year": int(_RNG.integers(1960, 2020)),
                "genres": _RNG.choice(genres, 2, replace=False).tolist(),
                "factors": _RNG.normal(size=16).tolist(),
            },
        }
        for number in range(5000)
    ]


def new_page(ids: np.ndarray) -> Body:
    scores = dict(zip(_RNG.choice(ids, 150, replace=False).tolist(), _RNG.random(150).tolist(), strict=True))
    context = {"country": str(_RNG.choice(["DE", "FR", "GB"])), "taste": _RNG.normal(size=16).tolist()}
    return {"scores": scores, "context": context, "count": 5}


def page(service: Server, bare: Server, seconds: int) -> Pair:
    name = service.create(**AT_ONCE)
    ids = np.array(register(service, name, new_films()))

    def select() -> Body:
        return {"experiment": name, **new_page(ids)}

    def reports(count: int) -> list[list[Body]]:
        return [
            [
                {"experiment": name, "decision_id": decision["decision_id"], "arm": choice["arm"]}
                | {"payoff": float(_RNG.lognormal(1) * (_RNG.random() < 0.1))}
                for choice in decision["choices"]
            ]
            for decision in send(service, "/select", (select() for _ in range(count)))
        ]

    def lone(server: Server, path: str) -> Run:
        began = cpu_seconds(server)
        timing = wrk(server, path, bodies, seconds, connections=1)
        return Run((timing.median_ms, timing.p99_ms), 1e6 * (cpu_seconds(server) - began) / timing.requests)

    def while_learning() -> Run:
        waiting, done = reports(2 * _PAGES_A_SECOND * seconds + 50), Event()

        def report() -> None:
            while not done.wait(1 / _PAGES_A_SECOND):
                send(service, "/feedback", waiting.pop())

        with ThreadPoolExecutor(1) as pool:
            reporting = pool.submit(report)
            try:
                return lone(service, "/select")
            finally:
                done.set()
                reporting.result()

    for _ in range(_LEARNED // 1000):
        send(service, "/feedback", (each for own in reports(200) for each in own))
    bodies = [select() for _ in range(OFFERS // 3)]
    label = "Five slots from 150, for a lone client: the median, against a bare route that commits a row"
    return Pair((label, "The same: the p99"), " ms", while_learning, partial(lone, bare, "/commit"))


def in_batches(service: Server, single: Callable[[], Run], seconds: int) -> Pair:
    name = _learned(service, partial(drawn_from, ITEMS))
    bodies = [
        {"requests": [{"experiment": name, **drawn_from(ITEMS)} for _ in range(100)]}
        for _ in range(OFFERS // 100)
    ]
    label = "`/select` on that traffic in batches of 100, against single requests"
    return Pair((label,), "/s", partial(_rate, service, "/select/batch", bodies, seconds, items=100), single)
