"""Deciding in the caller's process, through both clients."""

import asyncio
import inspect
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from hbandit import AsyncClient, Client, Conflict, InvalidRequest, NotFound, Unauthorized, Unavailable
from hbandit.client.local import following
from tests.support.corrections import exported
from tests.support.postgres import free_port
from tests.support.server import eventually


class InLoop:
    """An `AsyncLocal` behind a blocking face. Its loop runs in a thread, so that its background works."""

    def __init__(self, loop, local):
        self._loop, self._local = loop, local

    def __getattr__(self, name):
        if not callable(found := getattr(self._local, {"close": "aclose"}.get(name, name))):
            return found
        return lambda *args, **kw: asyncio.run_coroutine_threadsafe(found(*args, **kw), self._loop).result()


@pytest.fixture(params=["blocking", "async"])
def open_local(request):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    with ExitStack() as opened:
        opened.callback(loop.close)
        opened.callback(thread.join)
        opened.callback(loop.call_soon_threadsafe, loop.stop)

        def open_local(url, name, retries=6, **options):
            options = {"refresh_seconds": 0.05, **options}
            if request.param == "blocking":
                return opened.enter_context(Client(url, retries=retries)).local(name, **options)
            client = AsyncClient(url, retries=retries)
            opened.callback(InLoop(loop, client).close)
            local = InLoop(loop, client.local(name, **options))
            local.__getattr__("__aenter__")()
            return local

        yield open_local


@pytest.fixture
def admin(sqlite_server):
    with Client(sqlite_server.url, timeout=60) as client:
        yield client


def logged(server, name):
    return {(row["decision_id"], row["slot"]): row for row in exported(server, name)}


def refreshed(home):
    began = time.monotonic()
    eventually(lambda: home.scorer_age < time.monotonic() - began - 1e-3)


def test_select_takes_what_the_clients_takes(admin, sqlite_server):
    with admin.local(sqlite_server.create(local=True)) as home:
        own = inspect.signature(home.select).parameters
    assert ["experiment", *own] == list(inspect.signature(admin.select).parameters)


def test_decisions_and_their_feedback_are_in_the_log_once_flushed(open_local, sqlite_server):
    name = sqlite_server.create(local=True, arms=["a", "b", "c"])
    home = open_local(sqlite_server.url, name, refresh_seconds=1)
    page, hidden = home.select(context={"n": 1}, count=2), home.select(defer=True)
    assert home.feedback(page.decision_id, 12.5, arm=page.arms[1], metrics={"margin": 2}) == "queued"
    assert home.activate(hidden.decision_id) == "queued"
    home.feedback(hidden.decision_id, 1)
    visits = []
    for payoff in (3, 4):
        visits.append(home.select(unit=7))
        home.feedback(unit=7, payoff=payoff)
    assert home.feedback(None, 1) == "skipped"
    home.flush()
    rows = logged(sqlite_server, name)
    for slot, choice in enumerate(page.choices):
        row = rows[page.decision_id, slot]
        assert (row["arm"], row["probability"], row["context"]) == (choice.arm, choice.probability, {"n": 1})
    keys = [(page.decision_id, 1), *((each.decision_id, 0) for each in (hidden, *visits))]
    assert [rows[key]["payoff"] for key in keys] == [12.5, 1, 3, 4]
    assert (home.buffered, home.refused, home.dropped, home.error) == (0, 0, 0, None)
    home.select()
    eventually(lambda: len(logged(sqlite_server, name)) == 6)
    home.select()
    home.close()
    assert len(logged(sqlite_server, name)) == 7
    with pytest.raises(InvalidRequest, match="is not open"):
        home.select()


def film(rng):
    return {
        "look": rng.normal(size=4),
        "genres": set(rng.choice(list("abcd"), 2)),
        "year": 1990 + rng.integers(9),
    }


@pytest.mark.parametrize("policy", ["auto", "uniform"])
def test_the_service_and_the_caller_decide_alike(open_local, sqlite_server, admin, policy):
    rng = np.random.default_rng(0)
    own = [{"id": "own", "features": {"year": 2001}}, {"id": "3", "features": {"year": 1}}, "bare"]
    settings = {"policy": {"name": policy}, "arms": own, "dimension": 2, "control": {"share": 0.2}, "seed": 5}
    name = sqlite_server.create(local=True, **settings)
    admin.put_arms(name, {**{number: film(rng) for number in range(12)}, "vector": [1, 2], "own": None})
    home = open_local(sqlite_server.url, name)

    def asked(turn):
        ids = rng.permutation(12)[:6]
        scores = dict(zip(ids, rng.random(6), strict=True))
        context = {"taste": rng.normal(size=4), "likes": {"a"}, "age": int(rng.integers(90)), "new": True}
        merged = {ids[0]: {"rank": 1.5, "year": None}, ids[1]: {}, "own": {"z": "x"}, "vector": {"a": 1}}
        return [
            {"scores": scores},
            {"arms": [*ids, "own", "vector", "unknown"], "scores": scores, "control_arm": ["x", 1]},
            {"arms": {**merged, ids[2]: None, ids[3]: np.array([0.5, 1])}, "control_arm": "x"},
            {"unit": turn},
        ][turn % 4] | {"context": context, "count": 2}

    for turn in range(120):
        decision = home.select(**asked(turn))
        home.feedback(decision.decision_id, rng.normal(len(decision.arm)), arm=decision.arm)
    home.flush()
    admin.state(name)
    refreshed(home)
    for turn in range(24):
        request = asked(turn) | {"decision_id": f"same-{turn}", "explain": True}
        # The service draws the same id by itself, so the caller's is then a duplicate, or else refused.
        served = admin.select(name, **request)
        assert home.select(**request) == served
    home.flush()
    assert home.refused == 0
    for turn in range(4):
        request = asked(turn)
        made, served = home.select(**request), admin.select(name, **request)
        home.flush()
        assert (
            len(
                {json.dumps(admin.get_decision(name, each.decision_id)["offered"]) for each in (made, served)}
            )
            == 1
        )
    shares = home.select(list(range(12)), explain=True, unit=unit_of_policy(home)).probabilities.values()
    assert (len(set(shares)) > 1) == (policy == "auto")


def unit_of_policy(home):
    return next(unit for unit in range(99) if home.select(unit=unit).group == "policy")


def test_a_decision_keeps_the_catalogue_that_it_saw(open_local, sqlite_server, admin):
    name = sqlite_server.create(local=True)
    admin.put_arms(name, {"a": {"price": 1}, "gone": {}})
    home = open_local(sqlite_server.url, name)
    first = home.select(["a", "b"])
    admin.put_arms(name, {"a": {"price": 2}, "b": {"price": 3}})
    admin.delete_arms(name, ["gone"])
    refreshed(home)
    second = home.select()
    home.flush()
    assert [admin.get_decision(name, each.decision_id)["offered"] for each in (first, second)] == [
        [{"id": "a", "features": {"price": 1}}, "b"],
        [{"id": "a", "features": {"price": 2}}, {"id": "b", "features": {"price": 3}}],
    ]


def test_a_large_catalogue_comes_in_pages_and_a_copy_that_missed_a_removal_is_read_again(
    sqlite_server, admin
):
    name = sqlite_server.create(local=True)
    admin.put_arms(name, {number: {"text": "x" * 1000} for number in range(2500)})
    follower = following.Follower(name)
    admin._run(follower.refresh())
    assert len(follower.published.arms.catalogue.arms) == 2500
    admin.delete_arms(name, [0, 1])
    # As retention does.
    sqlite_server.sql("DELETE FROM catalogue WHERE arm IS NULL AND arm_id = '0'")
    admin._run(follower.refresh())
    assert follower.published.arms.catalogue.arms.keys() == set(map(str, range(2, 2500)))


def test_the_off_switch_arrives_and_a_stale_scorer_serves_the_control(open_local, proxy, admin):
    name = proxy.behind.create(local=True, arms=["a", "b"], control={"arm": "usual", "share": 0})
    home = open_local(proxy.url, name, max_age_seconds=2)
    assert home.select().group == "policy"
    admin.update_experiment(name, control={"share": 1})
    refreshed(home)
    assert home.select().arm == "usual"
    admin.update_experiment(name, control={"share": 0})
    refreshed(home)
    assert home.select().group == "policy"
    proxy.faults += [(404, b"a proxy's own page")] * 10_000
    stale = eventually(lambda: (decision := home.select()).group == "control" and decision)
    assert home.scorer_age > 2 and home.error.code == "unexpected_answer"
    proxy.faults.clear()
    eventually(lambda: home.select().group == "policy")
    home.flush()
    assert (admin.get_decision(name, stale.decision_id)["control_share"], home.refused) == (1, 0)


def test_a_full_buffer_drops_whole_decisions_with_their_feedback(open_local, proxy):
    name = proxy.behind.create(local=True, arms=["a", "b"])
    home = open_local(proxy.url, name, buffer=5)
    proxy.faults += [(503, b"")] * 10_000
    eventually(lambda: home.error)
    decisions = [home.select(unit=number % 6) for number in range(8)]
    outcomes = [home.feedback(each.decision_id, 1) for each in decisions[:4] + decisions[5:]]
    outcomes += [home.feedback(unit=unit, payoff=1) for unit in (4, 0)]
    assert outcomes == ["queued"] * 4 + ["skipped"] * 3 + ["queued", "skipped"]
    assert (home.buffered, home.dropped, home.dropped_feedback) == (5, 3, 4)
    with pytest.raises(Unavailable, match="5 decisions, and any feedback, are not yet committed"):
        home.flush(timeout=0.3)
    proxy.faults.clear()
    home.flush()
    payoffs = {key: row["payoff"] for (key, _), row in logged(proxy.behind, name).items()}
    assert payoffs == {each.decision_id: 1 for each in decisions[:5]}


def test_lost_answers_and_a_proxys_small_limit_lose_nothing(open_local, proxy):
    name = proxy.behind.create(local=True, arms=["a", "b"], feedback={"aggregate": "sum"})
    home = open_local(proxy.url, name, refresh_seconds=3600)
    proxy.faults += [(413, b""), "drop", None, "drop"]
    for _ in range(20):
        home.feedback(home.select().decision_id, 1)
    home.flush()
    assert [len(row["feedback"]) for row in exported(proxy.behind, name)] == [1] * 20
    assert (home.refused, proxy.faults) == (0, [])


def test_a_retry_gets_the_same_decision_and_a_refusal_holds_up_nothing(
    open_local, sqlite_server, admin, caplog
):
    name = sqlite_server.create(local=True, arms=list("abcdefgh"))
    home = open_local(sqlite_server.url, name, refresh_seconds=3600)
    assert len({home.select(decision_id=1, count=3) for _ in range(5)}) == 1
    with pytest.raises(Conflict):
        home.select(decision_id=1, count=2)
    admin.select(name, ["z"], decision_id="taken")
    home.feedback(home.select(decision_id="taken").decision_id, 9)
    home.feedback(home.select(decision_id="free").decision_id, 1)
    home.flush()
    rows = logged(sqlite_server, name)
    assert (rows["taken", 0]["payoff"], rows["free", 0]["payoff"], home.refused) == (None, 1, 1)
    assert "'taken' was used for another offer" in caplog.text


BAD_SELECTS = [
    *(
        {"arms": each}
        for each in ([], "ab", ["a", "a"], [""], ["x" * 257], ["a\0"], [1.5], [True], ["\ud800"])
    ),
    *(
        {"arms": {"a": each}}
        for each in ([], ["x"], [np.nan], [1.0] * 513, [1.0], 3, {"f": {}}, {"f": "x" * 1025})
    ),
    *({"arms": [each]} for each in ({"features": {}}, {"id": "a", "feature": {}}, {"id": None})),
    *({"scores": each} for each in ({}, [1], {"a": np.inf}, {"a": "1"}, {"": 1})),
    *({"context": each} for each in ([1], {"f": None}, {"": 1}, {"f": ["\0"]}, dict.fromkeys(range(257), 1))),
    *({"count": each} for each in (0, 101, 1.0, True)),
    {"arms": ["a"], "scores": {"b": 1}},
    {"arms": range(20_001)},
    {"unit": ""},
    {"decision_id": 1.5},
    {"control_arm": [""]},
]


def test_what_the_service_would_refuse_is_refused_at_once(sqlite_server, admin):
    name = sqlite_server.create(local=True, arms=["a", "b"])
    with admin.local(name) as home:
        for fields in BAD_SELECTS:
            for select in (home.select, lambda **fields: admin.select(name, **fields)):
                with pytest.raises(InvalidRequest):
                    select(**fields)
        page = home.select(count=2).decision_id
        for fields in (
            *({"arm": "a", "payoff": each} for each in (None, np.nan, 1e31, "1", True)),
            *({"arm": each, "payoff": 1} for each in (None, "c")),
            *({"arm": "a", "payoff": 1, "metrics": each} for each in ({"payoff": 1}, {"m": np.inf}, [1])),
            {"arm": "a", "payoff": 1, "unit": "u"},
        ):
            with pytest.raises(InvalidRequest):
                home.feedback(page, **fields)
    assert (admin.get_experiment(name)["counts"]["decisions"], home.refused) == (1, 0)


def test_a_scorer_that_is_refused_is_an_error_unless_there_is_a_fallback(open_local, sqlite_server, admin):
    name, nowhere = sqlite_server.create(arms=["a"]), f"http://127.0.0.1:{free_port()}"
    for url, experiment, error in [
        (sqlite_server.url, name, Unauthorized),
        (sqlite_server.url, "missing", NotFound),
        (nowhere, name, Unavailable),
    ]:
        with pytest.raises(error):
            open_local(url, experiment, retries=0)
    assert open_local(nowhere, name, wait=False).select(fallback="x").is_fallback
    home = open_local(sqlite_server.url, name, wait=False)
    eventually(lambda: home.error)
    with pytest.raises(Unauthorized, match="does not allow"):
        home.select()
    admin.update_experiment(name, local=True)
    assert eventually(lambda: home.select(fallback="x").decision_id)


def test_many_threads_share_one(sqlite_server, admin):
    name = sqlite_server.create(local=True, arms=["a", "b", "c"])
    with admin.local(name, refresh_seconds=0.02) as home, ThreadPoolExecutor(8) as pool:

        def visit(number):
            decision = home.select(context={"n": number}, unit=number % 50)
            home.feedback(decision.decision_id, number)
            if number % 100 == 0:
                home.flush()
            return decision.decision_id, (decision.arm, decision.probability, number, number)

        made = dict(pool.map(visit, range(600)))
    assert made == {
        row["decision_id"]: (row["arm"], row["probability"], row["context"]["n"], row["payoff"])
        for row in exported(sqlite_server, name)
    }


def test_a_caller_whose_clock_is_wrong_goes_by_the_services(sqlite_server, admin, monkeypatch):
    name = sqlite_server.create(local=True, arms=["a"])
    monkeypatch.setattr(following, "time", type("Ahead", (), {"time": lambda: time.time() + 3600}))
    with admin.local(name) as home:
        home.select()
    assert (admin.get_experiment(name)["counts"]["decisions"], home.refused) == (1, 0)
