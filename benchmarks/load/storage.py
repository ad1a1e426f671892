"""Bytes on disk for each decision, with its feedback and its observation."""

from collections.abc import Callable
from functools import partial

from benchmarks.load.traffic import ARMS, ITEMS, Body, drawn_from, new_arms, play, register
from benchmarks.pages import table
from hbandit.ids import new_id
from tests.support.postgres import Cluster
from tests.support.server import Server, eventually

Offer = Callable[[], Body]

_DECISIONS = 20_000
_SIZES = """SELECT sum(pg_total_relation_size(relid))::bigint, pg_total_relation_size('snapshots')
FROM pg_stat_user_tables"""


def _with_context() -> Body:
    return {"context": {"country": "DE", "device": "phone", "basket": 54.9, "returning": True}}


def _registered(server: Server, name: str) -> Offer:
    return partial(drawn_from, register(server, name, ITEMS))


# A label, the aggregate, and what sets up the offers of an experiment.
_CASES: list[tuple[str, str, Callable[[Server, str], Offer]]] = [
    (
        "A recommender's traffic, with the features sent each time",
        "first",
        lambda *_: partial(drawn_from, ITEMS),
    ),
    ("The same with bare ids from a catalogue", "first", _registered),
    ("Repeated arms, no context", "first", lambda *_: dict),
    ("Repeated arms, a context of four fields, `sum`", "sum", lambda *_: _with_context),
    ("New vectors in every offer, at full precision", "first", lambda *_: lambda: {"arms": new_arms()}),
]


def measure(cluster: Cluster, seconds: int, rounds: int) -> str:
    rows = [(label, *_growth(cluster, *case)) for label, *case in _CASES]
    return table(["Traffic", "Bytes a decision", "With snapshots", "All snapshots, MB"], rows)


def _growth(cluster: Cluster, aggregate: str, set_up: Callable[[Server, str], Offer]) -> list[str]:
    """In steady state: windows close, and their old row versions are vacuumed, while decisions arrive."""
    with Server(cluster.new_database()) as server:
        name = server.create(arms=ARMS, feedback={"aggregate": aggregate, "window_seconds": 5})
        offer = set_up(server, name)
        feedback = {"feedback_id": new_id()} if aggregate == "sum" else {}
        sizes = []
        for _ in range(2):
            for _ in range(_DECISIONS // 10_000):
                play(server, name, 5000, offer, **feedback)
                eventually(lambda: not server.sql("SELECT 1 FROM decisions WHERE NOT closed LIMIT 1"))
                server.sql("VACUUM")
            sizes.append(server.sql(_SIZES)[0])
        if server.get(f"/experiments/{name}")["counts"]["observations"] != _DECISIONS:
            raise RuntimeError("some feedback came too late to be learned; is the machine busy?")
    whole, snapshots = ((after - before) / (_DECISIONS / 2) for before, after in zip(*sizes, strict=True))
    return [f"{whole - snapshots:,.0f}", f"{whole:,.0f}", f"{sizes[1][1] / 1e6:.1f}"]
