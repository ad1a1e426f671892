"""What was acknowledged stays so, whatever runs beside it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.hbandit.web.api.test_corrections import EVER, Shop
from tests.support.server import Server, eventually, serving_with
from tests.support.traffic import read, rebuilt
from tests.support.uploads import HOLDABLE, entering, imported, uploading

SNAPSHOTS_OFTEN = """
from hbandit.engine.learning import live
live.LiveModel.snapshot_interval, live.LiveSummary.snapshot_interval = 20, 50
"""
# Its upkeep does not tell it of a correction, and it stores a snapshot before it rebuilds.
SLOW_TO_NOTICE = """
import asyncio
from hbandit.engine.learning.rebuilding import Rebuilding
from hbandit.engine.upkeep import Upkeep
replace = Rebuilding._replace_model
async def later(self):
    await asyncio.sleep(1)
    await replace(self)
async def idle(_): pass
Rebuilding._replace_model, Upkeep.finish_rebuilds = later, idle
"""
# A void reads two rows at a time, and takes a while over them.
SLOW_VOIDS = """
import asyncio
from hbandit.engine.settling import voiding
voiding.PAGE_ROWS = 2
count_page = voiding._Survey.count_page
async def slowly(*arguments):
    await asyncio.sleep(0.02)
    await count_page(*arguments)
voiding._Survey.count_page = slowly
"""
NEEDS_PROBABILITIES = {"policy": {"name": "tsallis-inf", "payoff_ceiling": 3, "loss_scale": 3}}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def held(request, tmp_path_factory):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('held')}/hbandit.db"
    else:
        url = request.getfixturevalue("postgres").new_database()
    with Server(url, command=serving_with(HOLDABLE + SLOW_VOIDS)) as server:
        yield server


def test_a_replica_that_missed_a_pruned_correction_does_not_undo_it(postgres):
    url, command = postgres.new_database(), serving_with(SNAPSHOTS_OFTEN)
    unaware = serving_with(SNAPSHOTS_OFTEN + SLOW_TO_NOTICE)
    with Server(url, command=command, retention_days=0.0001) as first, Server(url, command=unaware) as second:
        name = first.create(arms=["a"], policy={"name": "uniform"})
        path = f"/experiments/{name}"
        imported(
            first, name, [{"decision_id": at, "arm": "a", "payoff": 1 if at else 1e9} for at in range(55)]
        )
        assert second.get(f"{path}/results")["mean"] > 1e6
        first.post(f"{path}/corrections", payoffs=[{"decision_id": "0", "payoff": 1}])
        assert rebuilt(first, name) and first.get(f"{path}/results")["mean"] == 1
        first.sql("UPDATE observations SET settled_at = 0")
        eventually(lambda: not first.sql("SELECT 1 FROM corrections"))

        requests = [{"experiment": name, "decision_id": f"later-{at}"} for at in range(46)]
        second.post("/select/batch", requests=requests)
        second.post("/feedback/batch", requests=[each | {"payoff": 1} for each in requests[:-1]])
        eventually(lambda: first.sql("SELECT 1 FROM snapshots WHERE kind = 'policy' AND position = 100"))
        second.post("/feedback", **requests[-1], payoff=1)
        for server in (second, first):
            read(server, f"{path}/results"), rebuilt(server, name)
            results = server.get(f"{path}/results")
            assert (results["observations"], results["mean"]) == (101, 1)


def rows_of(count, **fields):
    return [{"arm": "ab"[at % 2], "payoff": at % 3, **fields} for at in range(count)]


@pytest.mark.parametrize("probability", [None, 0.5])
def test_an_upload_is_checked_against_the_policy_that_it_ends_under(held, probability):
    shop = Shop(held)
    with uploading(
        held, shop.name, rows_of(4, probability=probability), rows_of(2, probability=0.5)
    ) as answer:
        shop.patch(**NEEDS_PROBABILITIES).raise_for_status()
    rebuilt(held, shop.name)
    if probability:
        assert answer.result().json()["imported"] == shop.learned() == 6
    else:
        assert answer.result().status_code == 422
        assert "tsallis-inf cannot learn row 1 of the file" in answer.result().json()["detail"]
        assert rebuilt(held, shop.name)["counts"]["observations"] == 0


@pytest.mark.parametrize("probability", [None, 0.5])
def test_a_new_policy_is_checked_against_an_import_that_is_entering_the_log(held, probability):
    shop = Shop(held)
    with entering(
        held, shop.name, rows_of(5, probability=0.5) + rows_of(1, probability=probability)
    ) as answer:
        changed = shop.patch(**NEEDS_PROBABILITIES)
    assert changed.status_code == (200 if probability else 422)
    assert probability or "cannot learn row 6 of an import" in changed.json()["detail"]
    rebuilt(held, shop.name)
    assert answer.result().json()["imported"] == shop.learned() == 6


def test_a_void_row_that_is_revived_does_not_stop_a_policy_that_cannot_learn_it(held):
    name = held.create(dimension=1)
    path, featured = f"/experiments/{name}", {"offered": [{"id": "a", "features": [1]}]}
    imported(held, name, [{"decision_id": "bare", "arm": "a", "payoff": 1, "offered": ["a"]}])
    held.post(f"{path}/corrections", payoffs=[{"decision_id": "bare", "payoff": None}])
    linear = {"name": "oful", "noise_scale": 1, "arm_bound": 1, "theta_bound": 1}
    held.http.patch(path, json={"policy": linear}).raise_for_status()
    held.post(f"{path}/corrections", payoffs=[{"decision_id": "bare", "payoff": 2}])
    imported(held, name, [{"arm": "a", "payoff": 1, **featured}] * 3)
    assert rebuilt(held, name)["counts"]["observations"] == 4
    assert held.get(f"{path}/state")["observations"] == 3
    assert 'hbandit_policy_faults_total{step="check"}' in held.http.get("/metrics").text


@contextmanager
def repeating(action):
    stop = threading.Event()

    def repeat():
        turn = 0
        while not stop.wait(0.05):
            action(turn := turn + 1)

    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(repeat)
        try:
            yield
        finally:
            stop.set()
            running.result()


def minute(at):
    return f"2020-01-01T{at // 60:02}:{at % 60:02}:00Z"


@pytest.mark.parametrize(
    "other",
    [
        lambda shop, turn: shop.correct(d0=1),
        lambda shop, turn: shop.correct(**{f"d{turn % 7}": None if turn % 3 else turn}),
        lambda shop, turn: shop.ask(erase={"unit": f"u{turn}"}),
        lambda shop, turn: shop.patch(sticky_seconds=turn),
        lambda shop, turn: (
            shop.correct(d1=turn),
            shop.void(**{"from": minute(1), "to": minute(2 + turn % 9)}),
        ),
    ],
    ids=["no change", "payoffs", "erasures", "settings", "voids"],
)
def test_a_void_ends_with_true_counts_while_other_changes_keep_coming(held, other):
    shop = Shop(held)
    rows = [
        {
            "decision_id": f"d{at}",
            "unit": f"u{at}",
            "arm": "ab"[at > 35],
            "payoff": 1,
            "decided_at": minute(at),
        }
        for at in range(40)
    ]
    imported(held, shop.name, rows)
    with repeating(lambda turn: other(shop, turn)):
        assert shop.void(**EVER, arm="a") <= 36
    shop.void(**EVER, arm="a")
    left = held.sql(f"SELECT count(*) FROM observations WHERE arm = 'b' AND source = 2 AND {own(shop)}")[0][0]
    assert rebuilt(held, shop.name)["counts"]["observations"] == shop.learned() == left


def own(shop):
    return f"experiment_id = (SELECT id FROM experiments WHERE name = '{shop.name}')"
