"""Throughput and latency, each as a ratio to its baseline in the same run."""

import sys
from pathlib import Path
from statistics import median

import orjson

from benchmarks.load.traffic import ARMS, DIMENSION, Timing, play, send, wrk
from benchmarks.pages import table
from benchmarks.verdicts import at_least, at_most
from tests.support.postgres import Cluster
from tests.support.server import Server

_BARE = (sys.executable, str(Path(__file__).with_name("bare.py")))


def measure(cluster: Cluster, seconds: int, rounds: int) -> str:
    with Server(cluster.new_database()) as service, Server(cluster.new_database(), command=_BARE) as bare:
        runs = [_one_round(service, bare, seconds) for _ in range(rounds)]
    figure = {key: median(run[key] for run in runs) for key in runs[0]}

    def row(label: str, ours: str, baseline: str, unit: str) -> tuple[str, str, str]:
        style = ".2f" if unit == " ms" else ",.0f"
        return label, f"{figure[ours]:{style}}{unit}", f"{figure[baseline]:{style}}{unit}"

    def ratio(ours: str, baseline: str) -> float:
        return median(run[ours] / run[baseline] for run in runs)

    throughputs = [
        ("`/select`, against its bare route", "select", "bare select", 0.5),
        ("`/select` with a new arm set in every request", "varied", "bare varied", 0.5),
        ("`/feedback`, against its bare route", "feedback", "bare feedback", 0.3),
        ("`/select/batch` in hundreds, against `/select`", "batch", "select", 2.5),
    ]
    rows = [(*row(label, *pair, "/s"), *at_least(ratio(*pair), goal)) for label, *pair, goal in throughputs]
    label = "A lone client's p99, against the median of a bare route that commits one row"
    rows.append((*row(label, "p99", "bare commit", " ms"), *at_most(ratio("p99", "bare commit"), 3)))
    for label, *pair in (("Its median", "median", "bare commit"), ("Its p99", "p99", "bare p99")):
        rows.append((*row(f"{label}, against that route's", *pair, " ms"), f"{ratio(*pair):.2f}", ""))
    return table(["Measure", "hbandit", "Baseline", "Ratio", "Target"], rows)


def _one_round(service: Server, bare: Server, seconds: int) -> dict[str, float]:
    name = service.create(arms=ARMS, dimension=DIMENSION)
    play(service, name, 1000)
    select = {"experiment": name, "arms": ARMS}
    # One new vector makes a new arm set, so that nothing can be reused.
    varied = {
        "experiment": name,
        "arms": [*ARMS[1:], {"id": "new", "features": [orjson.Fragment("0.@")] * DIMENSION}],
    }
    feedback = {"experiment": name, "decision_id": "d@", "payoff": 1.5}
    bare_lone = wrk(bare, "/commit", select, seconds, connections=1)
    lone = wrk(service, "/select", select, seconds, connections=1)
    figures = {
        "bare select": wrk(bare, "/select", select, seconds).rate,
        "select": wrk(service, "/select", select, seconds).rate,
        "bare varied": wrk(bare, "/select", varied, seconds).rate,
        "varied": wrk(service, "/select", varied, seconds).rate,
        "bare commit": bare_lone.median_ms,
        "bare p99": bare_lone.p99_ms,
        "median": lone.median_ms,
        "p99": lone.p99_ms,
        "batch": 100 * wrk(service, "/select/batch", {"requests": [select] * 100}, seconds).rate,
    }
    bare_feedback = wrk(bare, "/feedback", feedback, seconds)
    recorded = _first_feedback(service, feedback, bare_feedback.requests, seconds)
    return {**figures, "bare feedback": bare_feedback.rate, "feedback": recorded.rate}


def _first_feedback(service: Server, feedback: dict[str, object], most: int, seconds: int) -> Timing:
    """Times feedback that is really recorded and learned: each request has a decision of its own."""
    name = feedback["experiment"]
    for start in range(0, most, 1000):
        ids = range(start + 1, start + 1001)
        send(service, "/select", ({"experiment": name, "decision_id": f"d{number}"} for number in ids))
    timing = wrk(service, "/feedback", feedback, seconds)
    if service.get(f"/experiments/{name}/state")["observations"] < 1000 + timing.requests:
        raise RuntimeError("some feedback was not learned")
    return timing
