"""Corrections under traffic, kills and retention."""

import random

import pytest

from tests.faults.test_retention import HALF_OF_THE_INTERVALS, age, count
from tests.hbandit.web.api.test_corrections import Shop
from tests.support.corrections import assert_as_if_imported
from tests.support.postgres import Cluster
from tests.support.server import Server, eventually, serving_with
from tests.support.traffic import CHEAP, LEARNING, Ledger, Traffic, connect, read, rebuilt

FREQUENT_SNAPSHOTS = serving_with(
    "from hbandit.engine.learning import live\n"
    "live.LiveModel.snapshot_interval = live.LiveSummary.snapshot_interval = 20"
)
# A rebuild stops at its first observation for as long as a file exists.
HELD = """
import asyncio, os
from hbandit.engine.learning.follower import Follower
apply = Follower.apply
async def held(self, *arguments):
    while not self._serves and os.path.exists({!r}):
        await asyncio.sleep(0.05)
    await apply(self, *arguments)
Follower.apply = held
"""


def correct(ledger, payoffs):
    items = [{"decision_id": key, "payoff": payoff} for key, payoff in payoffs.items()]
    with connect() as http:
        ledger.send(http, f"/experiments/{ledger.name}/corrections", {"payoffs": items})
    ledger.corrected |= payoffs


def correct_some(ledger, rng):
    correct(
        ledger, {key: rng.choice([None, rng.random()]) for key in rng.sample(list(ledger.statuses.copy()), 3)}
    )


def test_every_replica_ends_with_the_corrected_log_through_traffic_and_kills(replicas):
    ledger, rng = Ledger(replicas, replicas[0].create(**LEARNING)).fill(2100), random.Random(0)
    with Traffic(ledger, clients=3) as traffic:
        for turn in range(6):
            correct_some(ledger, rng)
            if turn == 3:
                replicas[1].restart()
            traffic.advance(10)
    ledger.audit()
    assert_as_if_imported(replicas, ledger.name)


def test_a_rebuild_holds_up_nothing_and_survives_the_kill_of_postgres(postgres_installed, tmp_path):
    (hold := tmp_path / "hold").touch()
    with (
        Cluster() as cluster,
        Server(
            cluster.new_database(), command=serving_with(HELD.format(str(hold)) + HALF_OF_THE_INTERVALS)
        ) as server,
    ):
        ledger = Ledger([server], server.create(**CHEAP)).fill(1010)
        eventually(lambda: count(ledger, "snapshots"))
        correct(ledger, {next(iter(ledger.statuses)): None})
        for _ in ("running", "started again"):
            ledger.fill(5)
            found = read(server, f"/experiments/{ledger.name}")
            assert (found["rebuilding"], found["corrected_through"]) == (True, None)
            assert ledger.state(server)["observations"] == len(ledger.statuses)
            server.restart()
        ledger.state(server)
        cluster.stop("immediate")
        hold.unlink()
        cluster.start()
        ledger.audit()
        # A replica that could never finish a rebuild of its own takes over the stored one.
        hold.touch()
        server.restart()
        assert not read(server, f"/experiments/{ledger.name}")["rebuilding"]
        ledger.audit()


def test_retention_keeps_what_may_be_revised_and_refuses_what_it_has_pruned(database_url):
    with Server(database_url, command=FREQUENT_SNAPSHOTS, retention_days=0.00001) as server:
        pruned = Ledger([server], server.create(**CHEAP))
        kept = Ledger([server], server.create(**CHEAP, feedback={"revise_seconds": 30 * 86_400}))

        def fill(ledger, times):
            for _ in range(times):
                ledger.fill(10)
                read(server, f"/experiments/{ledger.name}/results")

        for ledger in (pruned, kept):
            fill(ledger, 5)
            age(ledger, ["decisions", "observations"])
            fill(ledger, 6)
        log, path = pruned.log(), f"/experiments/{pruned.name}"
        eventually(lambda: count(pruned, "observations") == 60)
        assert (count(kept, "observations"), count(kept, "decisions")) == (110, 110)

        everything = {"void": {"from": "2000-01-01T00:00:00Z", "to": "2100-01-01T00:00:00Z"}}
        assert server.http.post(f"{path}/corrections", json=everything).json()["code"] == "too_old"
        assert (
            "retention has pruned"
            in server.http.patch(path, json={"policy": {"name": "uniform"}}).json()["detail"]
        )
        # The first that remains is learned again from the base.
        correct(pruned, {log[-60][1]: 0.5})
        correct(kept, {next(iter(kept.statuses)): 0.5})
        server.restart()
        rebuilt(server, pruned.name)
        assert pruned.state(server)["observations"] == 110
        assert read(server, f"{path}/results")["mean"] == pytest.approx(
            sum((pruned.payoffs | pruned.corrected).values()) / 110
        )
        kept.audit()


def test_an_id_that_retention_freed_is_learned_again(database_url):
    with Server(database_url, retention_days=0.00001) as server:
        ledger = Ledger([server], server.create(**CHEAP)).fill(1)
        age(ledger)
        eventually(lambda: count(ledger, "decisions") == 0)
        ((key, request),) = ledger.requests.items()
        server.post("/select", **request)
        feedback = ledger.feedback_request(key)
        assert [server.post("/feedback", **feedback)["status"] for _ in range(2)] == ["recorded", "duplicate"]
        assert ledger.state(server)["observations"] == 2


@pytest.fixture(scope="module")
def restful(tmp_path_factory):
    """Any rebuild would earn it years of rest. It closes windows right after its start."""
    command = serving_with(
        "from hbandit.engine.learning import rebuilding\nfrom hbandit.store import decisions\n"
        "rebuilding._REST, decisions.GRACE_SECONDS = 10**12, 0"
    )
    with Server(f"sqlite:///{tmp_path_factory.mktemp('restful')}/hbandit.db", command=command) as server:
        yield server


def refund(shop, decision_id):
    shop.pass_time(600)
    eventually(lambda: shop.decision(decision_id)["closed"])
    assert shop.feedback(decision_id, -1, feedback_id="refund") == "revised"


def test_a_rebuild_that_an_owner_asked_for_does_not_delay_revisions(restful):
    shop = Shop(restful, aggregate="sum", window_seconds=600, revise_seconds=86400)
    shop.play(1, 5)
    assert (shop.correct(d0=2), shop.mean()) == (1, 2)
    refund(shop, "d1")
    assert shop.mean() == 3


def test_no_rest_is_longer_than_revise_seconds(restful):
    shop = Shop(restful, aggregate="sum", window_seconds=600, revise_seconds=8)
    for number, mean in enumerate([1, 2]):
        shop.play(2 * mean, start=number)
        refund(shop, f"d{number}")
        assert shop.mean() == mean
