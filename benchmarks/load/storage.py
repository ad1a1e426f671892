"""Bytes on disk for each decision, with its feedback and its observation."""

from collections.abc import Callable

from benchmarks.load.traffic import ARMS, Body, new_arms, play
from benchmarks.pages import table
from benchmarks.verdicts import at_most
from hbandit.ids import new_id
from tests.support.postgres import Cluster
from tests.support.server import Server, eventually

_DECISIONS = 30_000
_SIZE = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"


def _with_context() -> Body:
    return {"context": {"country": "DE", "device": "phone", "basket": 54.9, "returning": True}}


_CASES: list[tuple[str, Callable[[], Body], str, int]] = [
    ("Repeated arms, no context, `first`", dict, "first", 500),
    ("Repeated arms, a context of four fields, `sum`", _with_context, "sum", 1000),
    ("New vectors in every offer, 2 decimals", lambda: {"arms": new_arms(2)}, "first", 1000),
    ("New vectors in every offer, full precision", lambda: {"arms": new_arms()}, "first", 1000),
]


def measure(cluster: Cluster, seconds: int, rounds: int) -> str:
    rows = [
        (label, *at_most(_bytes_each(cluster, offer, aggregate), target, ",.0f"))
        for label, offer, aggregate, target in _CASES
    ]
    return table(["Traffic", "Bytes a decision", "Target"], rows)


def _bytes_each(cluster: Cluster, offer: Callable[[], Body], aggregate: str) -> float:
    """In steady state: windows close, and their old row versions are vacuumed, while decisions arrive."""
    with Server(cluster.new_database()) as server:
        name = server.create(arms=ARMS, feedback={"aggregate": aggregate, "window_seconds": 2})
        feedback = {"feedback_id": new_id()} if aggregate == "sum" else {}
        sizes = []
        for _ in range(2):
            for _ in range(_DECISIONS // 10_000):
                play(server, name, 5000, offer, **feedback)
                eventually(lambda: not server.sql("SELECT 1 FROM decisions WHERE NOT closed LIMIT 1"))
                server.sql("VACUUM")
            sizes.append(server.sql(_SIZE)[0][0])
        if server.get(f"/experiments/{name}")["counts"]["observations"] != _DECISIONS:
            raise RuntimeError("some feedback came too late to be learned; is the machine busy?")
    return float(sizes[1] - sizes[0]) / (_DECISIONS / 2)
