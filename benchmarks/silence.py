"""Callers who set nothing, beside those who know the best rules. Writes docs/benchmarks/feedback.md.

Time is scaled down: a run makes 3,000 decisions in 30 seconds, and orders come within a fraction of one.
"""

import argparse
import heapq
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.pages import rewrite, table
from tests.support.corrections import exported
from tests.support.postgres import Cluster
from tests.support.server import Server

_STEPS, _BATCH, _STEP_SECONDS = 150, 20, 0.2
_AT_ONCE = 10

# From a generator, the arm and the share of the run that has passed, to each report's delay and payoff.
Reports = Callable[[np.random.Generator, int, float], list[tuple[float, float]]]


class Caller(NamedTuple):
    """`settings` are those that an expert would try, of which the best counts."""

    goal: str
    means: Sequence[float]
    reports: Reports
    settings: Sequence[Mapping[str, Any]]


_RATES, _SIZES = (0.3, 0.15, 0.05), (10, 12, 25)
_REVENUES = [rate * size for rate, size in zip(_RATES, _SIZES, strict=True)]


def _orders(rng: np.random.Generator, arm: int, delay: float = 0.1) -> list[tuple[float, float]]:
    buys = rng.random() < _RATES[arm]
    return [(rng.exponential(delay), _SIZES[arm] * rng.lognormal(-0.125, 0.5))] * buys


def _lossy(rng: np.random.Generator, arm: int, _: float) -> list[tuple[float, float]]:
    return (_orders(rng, arm) or [(rng.exponential(0.1), 0.0)]) * (rng.random() < 0.7)


def _repeated(rng: np.random.Generator, arm: int, _: float) -> list[tuple[float, float]]:
    sizes = [(10, 10, 10), (15,), (12,)][arm] * (rng.random() < 0.3)
    return [(rng.exponential(0.1), size * rng.lognormal(-0.125, 0.5)) for size in sizes]


def _latency(rng: np.random.Generator, typical: float, reported: float = 1) -> list[tuple[float, float]]:
    return [(0.0, typical * (0.6 + 0.24 * (1 + rng.pareto(2.5))))] * (rng.random() < reported)


def _counted(payoff: float, *windows: float, **rules: Any) -> list[dict[str, Any]]:
    return [{"default_payoff": payoff, "window_seconds": window, **rules} for window in windows]


_IGNORED = [{"default_payoff": None}]
CALLERS = {
    "The sender is down for a third of the run": Caller(
        "maximize",
        _REVENUES,
        lambda rng, arm, passed: [] if 0.2 < passed < 0.53 else _orders(rng, arm),
        _counted(0, 1),
    ),
    "Zeros are reported, and 30% of all is lost": Caller("maximize", _REVENUES, _lossy, _IGNORED),
    "Only purchases are reported": Caller(
        "maximize", _REVENUES, lambda rng, arm, _: _orders(rng, arm), _counted(0, 1)
    ),
    "A fifth of the latencies is reported": Caller(
        "minimize", (100, 130, 160), lambda rng, arm, _: _latency(rng, (100, 130, 160)[arm], 0.2), _IGNORED
    ),
    "The quickest backend times out in 30% of calls": Caller(
        "minimize",
        (0.7 * 60 + 0.3 * 2000, 100, 150),
        lambda rng, arm, _: _latency(rng, (60, 100, 150)[arm], (0.7, 1, 1)[arm]),
        _counted(2000, 1),
    ),
    "Only failures are reported": Caller(
        "minimize",
        (0.02, 0.1, 0.25),
        lambda rng, arm, _: [(0.0, 1.0)] * (rng.random() < (0.02, 0.1, 0.25)[arm]),
        _counted(0, 1),
    ),
    "The best arm's buyers order three times": Caller(
        "maximize", (9, 4.5, 3.6), _repeated, _counted(0, 1, aggregate="sum")
    ),
    "The best arm's orders come ten times later": Caller(
        "maximize",
        _REVENUES,
        lambda rng, arm, _: _orders(rng, arm, 1.0 if arm == 0 else 0.1),
        _counted(0, 1, 5),
    ),
}


def _nightly(rng: np.random.Generator, arm: int, passed: float) -> list[tuple[float, float]]:
    """A day is a fifth of the run, and its batch takes a fifteenth of a day."""
    day = _STEPS * _STEP_SECONDS / 5
    return [((1 - 5 * passed % 1 + rng.random() / 15) * day, rng.lognormal(-arm))]


PUNCTUAL = {
    "a prompt router": Caller("minimize", (1, 2, 3), lambda rng, arm, _: _latency(rng, 1 + arm), []),
    "a shuffled nightly batch": Caller("maximize", (1, 0.37, 0.14), _nightly, []),
    "a shuffled nightly batch of purchases": Caller(
        "maximize", (1, 0.37, 0.14), lambda rng, *when: _nightly(rng, *when) * (rng.random() < 0.2), []
    ),
}


def _steps() -> Iterator[int]:
    started = time.monotonic()
    for step in range(_STEPS):
        time.sleep(max(0, started + step * _STEP_SECONDS - time.monotonic()))
        yield step


def _play(server: Server, caller: Caller, rules: Mapping[str, Any], seed: int) -> tuple[str, float]:
    """The experiment's name, and its regret as a percentage of random choice's."""
    rng, numbers = np.random.default_rng(seed), count()
    arms = list(map(str, rng.permutation(3)))
    name = server.create(arms=arms, goal=caller.goal, feedback=rules, seed=seed)
    gaps = np.abs(np.array(caller.means) - (max if caller.goal == "maximize" else min)(caller.means))
    waiting: list[tuple[float, int, str, float]] = []
    regret = 0.0
    for step in _steps():
        now = step * _STEP_SECONDS
        asked = [{"experiment": name, "decision_id": f"{step}-{each}"} for each in range(_BATCH)]
        for decision in server.post("/select/batch", requests=asked)["results"]:
            arm = arms.index(decision["arm"])
            regret += gaps[arm]
            for delay, payoff in caller.reports(rng, arm, step / _STEPS):
                heapq.heappush(waiting, (now + delay, next(numbers), decision["decision_id"], payoff))
        reports = []
        while waiting and waiting[0][0] <= now:
            _, number, key, payoff = heapq.heappop(waiting)
            reports.append({"experiment": name, "decision_id": key, "payoff": payoff, "feedback_id": number})
        if reports:
            server.post("/feedback/batch", requests=reports)
    return name, 100 * regret / (gaps.mean() * _STEPS * _BATCH)


def _runs(server: Server, caller: Caller, rules: Mapping[str, Any], seeds: range) -> list[tuple[str, float]]:
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        return list(threads.map(lambda seed: _play(server, caller, rules, seed), seeds))


def _revised(server: Server, name: str) -> float:
    rows = [row for row in exported(server, name) if row["observation_number"]]
    return mean(row["corrected_at"] is not None for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--only", default="", help="Print the callers with this in their names, and write nothing."
    )
    options = parser.parse_args()
    seeds, rows, revised = range(options.first_seed, options.first_seed + options.seeds), [], []
    with Cluster() as cluster, Server(cluster.new_database()) as server:
        for label, caller in CALLERS.items():
            if options.only in label:
                # In turns: a server that cannot keep pace learns silence late.
                tried = [_runs(server, caller, each, seeds) for each in ({}, *caller.settings)]
                unset, *others = (mean(regret for _, regret in each) for each in tried)
                rows.append((label, f"{unset:.1f}", f"{min(others):.1f}"))
                print(*rows[-1], sep="\t", flush=True)
        for label, caller in PUNCTUAL.items():
            if options.only in label:
                share = mean(_revised(server, name) for name, _ in _runs(server, caller, {}, seeds))
                revised.append(f"{share:.2%} with {label}")
                print(revised[-1], flush=True)
    if not options.only:
        figures = table(["Caller", "No settings", "Best settings"], rows)
        rewrite(
            "benchmarks/feedback.md",
            "silence",
            f"{figures}\n\nThe share of choices that were revised was {', '.join(revised)}.",
        )


if __name__ == "__main__":
    main()
