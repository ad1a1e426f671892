"""How soon a correction is in force, and what a stream of revisions costs the traffic beside it."""

import time
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from statistics import median
from time import perf_counter

import numpy as np

from benchmarks.load.isolation import repeating
from benchmarks.load.traffic import ARMS, Body, send, wrk
from benchmarks.pages import table
from tests.support.postgres import Cluster
from tests.support.server import Server, eventually

_OBSERVATIONS = 100_000
_REVISE_SECONDS = 10
_ROUND = 100
_NAME = "shop"
_PATH = f"/experiments/{_NAME}"


def measure(cluster: Cluster, seconds: int, rounds: int) -> str:
    with Server(cluster.new_database()) as server:
        rules = {"aggregate": "sum", "window_seconds": 1, "revise_seconds": _REVISE_SECONDS}
        rules["default_payoff"] = None
        server.create(name=_NAME, arms=ARMS, policy={"name": "uniform"}, feedback=rules)
        server.http.post(f"{_PATH}/import?format=csv", content=_log(), timeout=None).raise_for_status()
        server.http.patch(_PATH, json={"policy": {"name": "auto"}}, timeout=None).raise_for_status()
        replay = _until_rebuilt(server)
        corrections = []
        for payoff in range(3):
            oldest = {"decision_id": _OBSERVATIONS * 99 // 100, "payoff": payoff}
            server.post(f"{_PATH}/corrections", payoffs=[oldest])
            corrections.append(_until_rebuilt(server))
        calm, revised = (_Shop(server, share).run(_REVISE_SECONDS) for share in (0, 0.05))
    if not revised["wait"]:
        raise RuntimeError("no refund came after its sale was learned; is the machine busy?")
    recent = replay / _OBSERVATIONS * revised["rate"] * _REVISE_SECONDS
    rows = [
        (
            "From correcting the oldest of the newest 1% to its being in force, against a full replay",
            median(corrections),
            replay,
            " s",
        ),
        ("Payoffs a second with 5% revised, against none", revised["rate"], calm["rate"], ""),
        ("A select's p99 meanwhile, against that with none", revised["p99"], calm["p99"], " ms"),
        (
            "The longest that a revision waited, against replaying `revise_seconds` of log",
            revised["wait"],
            recent,
            " s",
        ),
    ]
    cells = [
        (label, f"{ours:,.1f}{unit}", f"{base:,.1f}{unit}", f"{ours / base:.3g}")
        for label, ours, base, unit in rows
    ]
    return table(["Measure", "Figure", "Baseline", "Ratio"], cells)


def _log() -> Iterator[bytes]:
    rng = np.random.default_rng(0)
    yield b"decision_id,arm,probability,payoff\n"
    for start in range(0, _OBSERVATIONS, 10_000):
        rows = zip(
            range(start, start + 10_000),
            rng.integers(20, size=10_000),
            rng.standard_t(3, 10_000),
            strict=True,
        )
        yield "".join(f"{key},arm-{arm},0.05,{payoff:.4f}\n" for key, arm, payoff in rows).encode()


def _until_rebuilt(server: Server) -> float:
    started = perf_counter()
    eventually(lambda: not server.get(_PATH)["rebuilding"], 3600)
    return perf_counter() - started


class _Shop:
    """Decides and reports as fast as it can. A share of the payoffs is refunded, late in `revise_seconds`."""

    def __init__(self, server: Server, share: float) -> None:
        self._server, self._refunds_a_round = server, round(share * _ROUND)
        self._refunds: deque[tuple[float, list[Body]]] = deque()
        self._unseen: deque[float] = deque()
        self._payoffs, self._longest_wait = 0, 0.0

    def run(self, seconds: int) -> dict[str, float]:
        with repeating(self._round):
            time.sleep(_REVISE_SECONDS)
            before, started = self._payoffs, perf_counter()
            lone = wrk(self._server, "/select", {"experiment": _NAME}, seconds, connections=1)
            rate = (self._payoffs - before) / (perf_counter() - started)
        eventually(self._note_waits, 120)
        return {"rate": rate, "p99": lone.p99_ms, "wait": self._longest_wait}

    def _round(self) -> None:
        decisions = send(self._server, "/select", [{"experiment": _NAME}] * _ROUND)
        reports = [
            {"experiment": _NAME, "decision_id": each["decision_id"], "payoff": 1.0, "feedback_id": "sale"}
            for each in decisions
        ]
        refunds = [
            each | {"payoff": -1.0, "feedback_id": "refund"} for each in reports[: self._refunds_a_round]
        ]
        self._refunds.append((time.time() + 0.9 * _REVISE_SECONDS, refunds))
        due = []
        while self._refunds[0][0] < time.time():
            due += self._refunds.popleft()[1]
        sent_at = time.time()
        # A sale that misses its window is `revised` too, and corrects nothing.
        receipts = send(self._server, "/feedback", reports + due)[len(reports) :]
        if any(each["status"] == "revised" for each in receipts):
            self._unseen.append(sent_at)
        self._payoffs += _ROUND
        if self._payoffs % (5 * _ROUND) == 0:
            self._note_waits()

    def _note_waits(self) -> bool:
        """True once every revision is in force."""
        view = self._server.get(_PATH)
        through = datetime.fromisoformat(view["corrected_through"]).timestamp()
        while self._unseen and self._unseen[0] <= through:
            self._longest_wait = max(self._longest_wait, time.time() - self._unseen.popleft())
        # A refund that comes before its sale is learned is no correction, and never shows in `through`.
        return not (self._unseen and view["rebuilding"])
