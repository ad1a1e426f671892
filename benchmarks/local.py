"""What deciding in the caller's process costs and trades. Rewrites the tables of docs/benchmarks/local.md."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from time import monotonic, perf_counter, process_time, sleep, thread_time
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks.load.offers import AT_ONCE, new_films, new_page
from benchmarks.load.processes import cpu_seconds
from benchmarks.load.traffic import DIMENSION, ITEMS, Body, drawn_from, register, send, wrk
from benchmarks.pages import machine, rewrite, table
from hbalgo import Observation, create_policy
from hbalgo.auto.scorer import Scorer
from hbandit import Client, Decision
from hbandit.client.local.deciding import Decider
from hbandit.client.local.following import Follower
from tests.support.corrections import exported
from tests.support.postgres import Cluster
from tests.support.server import Server, eventually

app = typer.Typer()
Rounds = Annotated[int, typer.Option(help="A figure is the median of this many runs.")]
_RNG = np.random.default_rng(0)
_LEARNED, _PAGES, _TAKEN_IN, _SECONDS = 1000, 500, 2000, 2
# Far more than a server remembers whole.
_OFFERS = 4000


def _publish(marker: str, text: str) -> None:
    typer.echo(text)
    rewrite("benchmarks/local.md", marker, text)


def _payoff() -> float:
    return float(_RNG.lognormal(1) * (_RNG.random() < 0.1))


def _play(home: Any, request: Body) -> Decision:
    decision: Decision = home.select(**request)
    home.feedback(decision.decision_id, _payoff(), arm=decision.arm)
    return decision


def _learned(
    server: Server, client: Client, arms: list[Body], offer: Callable[[Any], Body]
) -> tuple[str, Any]:
    """A new experiment with that catalogue which has learned from such offers, and a maker of more."""
    name = server.create(local=True, dimension=DIMENSION, **AT_ONCE)
    select = partial(offer, np.array(register(server, name, arms)))
    with client.local(name) as home:
        for _ in range(_LEARNED):
            _play(home, select())
    return name, select


def _recommended(ids: Any) -> Body:
    offer = drawn_from(ids)
    return offer | {"arms": list(map(str, offer["arms"]))}


@app.command()
def speed(rounds: Rounds = 3) -> None:
    """A page's CPU time in the caller, and how fast one worker takes decisions in. Needs wrk and Postgres."""
    with (
        Cluster() as cluster,
        Server(cluster.new_database()) as server,
        Client(server.url, timeout=120) as client,
    ):
        page = _learned(server, client, new_films(), new_page)
        runs = np.array([_caller(server, client, *page) for _ in range(rounds)])
        labels = (
            "`select` of a page, CPU time",
            "The same with its feedback, the sending and the refreshes, CPU time",
            "An empty HTTP call, CPU time",
            "An empty HTTP call, from start to end",
        )
        rows = [
            (label, f"{1e6 * median(each):,.0f}", f"{median(each / runs[:, -1]):.2f}")
            for label, each in zip(labels, runs.T, strict=True)
        ]
        _publish(
            "caller",
            f"{table(['In the caller', 'µs', 'Ratio to the last'], rows)}\n\nMeasured on {machine()}.",
        )
        rows = []
        for label, case in (("A page", page), ("20 of 5,000", _learned(server, client, ITEMS, _recommended))):
            runs = np.array(
                [(*_taken_in(server, client, *case), *_singly(server, *case)) for _ in range(rounds)]
            )
            rate, cost, single_rate, single_cost = (f"{each:,.0f}" for each in np.median(runs, axis=0))
            rows.append(
                (label, rate, single_rate, f"{median(runs[:, 0] / runs[:, 2]):.1f}", cost, single_cost)
            )
    header = ["Offer", "Taken in, per second", "Served singly", "Ratio", "Server CPU, µs each", "Singly"]
    _publish("intake", f"{table(header, rows)}\n\nMeasured on {machine()}.")


def _caller(server: Server, client: Client, name: str, select: Callable[[], Body]) -> tuple[float, ...]:
    requests, times = [select() for _ in range(2 * _PAGES)], []
    with client.local(name) as home:
        # A process reads and encodes each arm the first time that it meets it.
        for request in requests[:_PAGES]:
            home.select(**request)
        home.flush()
        began = process_time()
        for request in requests[_PAGES:]:
            started = thread_time()
            decision = home.select(**request)
            times.append(thread_time() - started)
            home.feedback(decision.decision_id, _payoff(), arm=decision.arm)
    whole, calls = (process_time() - began) / _PAGES, []
    for _ in range(300):
        started, began = perf_counter(), thread_time()
        server.http.get("/healthz")
        calls.append((thread_time() - began, perf_counter() - started))
    return median(times), whole, *np.median(calls, axis=0)


def _taken_in(server: Server, client: Client, name: str, select: Callable[[], Body]) -> tuple[float, float]:
    """Decisions a second with their feedback, and the server's microseconds for each."""
    # With no background, so that all is in the buffer before the clock starts.
    client._run((follower := Follower(name)).refresh())
    decider, before = Decider(name, follower, _TAKEN_IN, 3600), client.state(name)["observations"]
    for _ in range(_TAKEN_IN):
        _play(decider, select())
    started, began = perf_counter(), cpu_seconds(server)
    while decider.outbox.holds(decider.outbox.added):
        client._run(decider.outbox.send())
    if client.state(name)["observations"] != before + _TAKEN_IN:
        raise RuntimeError("some feedback was not learned")
    return _TAKEN_IN / (perf_counter() - started), 1e6 * (cpu_seconds(server) - began) / _TAKEN_IN


def _singly(server: Server, name: str, select: Callable[[], Body]) -> tuple[float, float]:
    def timed(path: str, bodies: list[Body]) -> tuple[float, float]:
        began = cpu_seconds(server)
        # wrk counts only finished requests, so many at once would make each look dearer.
        timing = wrk(server, path, bodies, _SECONDS, connections=16)
        if path == "/feedback" and timing.requests > len(bodies):
            raise RuntimeError("some feedback was sent twice")
        return 1 / timing.rate, 1e6 * (cpu_seconds(server) - began) / timing.requests

    selects = [{"experiment": name, **select()} for _ in range(_OFFERS)]
    selecting = timed("/select", selects)
    # Feedback is quicker than a select, so it needs more decisions than wrk has made.
    enough = max(2000, int(4 * _SECONDS / selecting[0]))
    reports = [
        {"experiment": name, "decision_id": each["decision_id"], "arm": each["arm"], "payoff": _payoff()}
        for start in range(0, enough, 500)
        for each in send(server, "/select", selects[start % _OFFERS :][:500])
    ]
    reporting = timed("/feedback", reports)
    return 1 / (selecting[0] + reporting[0]), selecting[1] + reporting[1]


@app.command()
def outage(seconds: int = 60, rate: int = 200) -> None:
    """Kill the service under traffic, and start it again after so many seconds. Needs Postgres."""
    with Cluster() as cluster, Server(cluster.new_database()) as server, Client(server.url) as client:
        name = server.create(stated=False, local=True, dimension=DIMENSION)
        ids, made, failed = register(server, name, ITEMS), {}, 0

        def turns(duration: float) -> Iterator[None]:
            start = monotonic()
            for turn in range(int(duration * rate)):
                yield sleep(max(0, start + turn / rate - monotonic()))

        with client.local(name) as home:
            for duration, step in ((5, server.kill), (seconds, server.launch), (10, server.start)):
                for _ in turns(duration):
                    try:
                        decision = home.select(**drawn_from(ids))
                    except Exception:
                        failed += 1
                        continue
                    made[decision.decision_id] = payoff = _payoff()
                    if payoff:
                        home.feedback(decision.decision_id, payoff)
                if step == server.launch:
                    buffered = home.buffered
                step()
        eventually(lambda: not client.get_experiment(name)["rebuilding"], 120)
        rows = exported(server, name)
    logged = Counter(row["decision_id"] for row in rows)
    reported = {row["decision_id"]: [part["payoff"] for part in row["feedback"] or ()] for row in rows}
    figures = {
        "Selects": len(made) + failed,
        "Selects that failed": failed,
        "Decisions in the buffer when the service was started again": buffered,
        "Decisions that are in the log exactly once": sum(logged[key] == 1 for key in made),
        "Other rows in the log": len(rows) - sum(logged[key] == 1 for key in made),
        "Payoffs reported": sum(map(bool, made.values())),
        "Payoffs that are in the log exactly once": sum(reported.get(key) == [made[key]] for key in made),
    }
    header = [f"{rate} selects a second, and {seconds} seconds without the service", "Count"]
    _publish("outage", table(header, [(label, f"{count:,}") for label, count in figures.items()]))


class _Published:
    """`auto` as a caller has it: every so many pages it sends its feedback, and gets the scorer back."""

    def __init__(self, pages: int) -> None:
        self._learner, self._chooser = create_policy("auto"), create_policy("auto")
        self._pages, self._waiting = pages, list[Observation]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chooser, name)

    def update(self, observation: Observation) -> None:
        self._waiting.append(observation)
        if len(self._waiting) == 5 * self._pages:
            for each in self._waiting:
                self._learner.update(each)
            self._waiting, self._chooser.scorer = [], Scorer.restore(self._learner.scorer.snapshot())


@app.command()
def regret(seeds: int = 6, first_seed: int = 100) -> None:
    """The carousel, with a scorer that is as old as a second's traffic makes it. Needs R with dslabs."""
    from benchmarks.regret.carousel import Carousel

    case, rows = Carousel(sent="scores"), []

    def totals(pages: int | None) -> Any:
        plays = (
            case.play(seed, policy=pages and _Published(pages), best=True)
            for seed in range(first_seed, first_seed + seeds)
        )
        earned, best = np.array([each.sum(axis=1) for each in plays]).T
        return earned, best - earned

    def ratio(ours: Any, theirs: Any) -> str:
        error = np.std(ours - theirs, ddof=1) / seeds**0.5 / theirs.mean()
        return f"{ours.sum() / theirs.sum():.3f} ± {error:.3f}"

    served = totals(None)
    for pages in (25, 200):
        earned, lost = totals(pages)
        rows.append((pages, ratio(lost, served[1]), ratio(earned, served[0])))
    note = f"Seeds {first_seed} to {first_seed + seeds - 1}, with one standard error."
    _publish(
        "regret",
        f"{table(['Pages a second', 'Regret, as a share of the service’s', 'Revenue'], rows)}\n\n{note}",
    )


if __name__ == "__main__":
    app()
