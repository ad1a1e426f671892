"""The routes for deciding elsewhere, as a caller in any language uses them."""

import base64
import time
import zlib
from datetime import UTC, datetime

import httpx
import numpy as np
import pytest

from hbalgo.groups import is_in_control
from tests.hbandit.web.api.test_corrections import Shop
from tests.support.corrections import exported
from tests.support.server import Server, eventually, serving_with


def moment(seconds_from_now=0):
    return datetime.fromtimestamp(time.time() + seconds_from_now, UTC).isoformat()


class Elsewhere(Shop):
    def __init__(self, server, stated=True, **rules):
        super().__init__(server, stated, **rules)
        self.patch(local=True).raise_for_status()

    def scorer(self):
        return self.server.get(f"{self.path}/scorer")

    def made(self, decision_id, **fields):
        return {
            "experiment": self.name,
            "decision_id": decision_id,
            "scorer": fields.get("scorer") or self.scorer()["scorer"],
            "decided_at": moment(),
            "arms": ["a", "b"],
            "choices": [{"arm": "a", "probability": 0.5}],
            **fields,
        }

    def upload(self, *requests, **fields):
        """The status of each, or the detail of its refusal."""
        results = self.server.post("/decisions/batch", requests=requests, **fields)["results"]
        return [each["error"]["detail"] if "error" in each else each["status"] for each in results]

    def by_unit(self, unit, payoff, feedback_id="order", **fields):
        return self.feedback(None, payoff, unit=unit, feedback_id=feedback_id, **fields)

    def strays(self):
        rows = [row for row in exported(self.server, self.name) if row["status"] == "unattributed"]
        return [
            (part.get("decision_id"), row["unit"], part["payoff"]) for row in rows for part in row["feedback"]
        ]

    def pending(self):
        own = f"experiment_id = {self.scorer()['experiment_id']}"
        ((counted,),) = self.server.sql(f"SELECT pending FROM log_heads WHERE {own}")
        return counted, len(self.server.sql(f"SELECT 1 FROM pending_feedback WHERE {own}"))


def test_a_client_key_gets_the_two_routes_only_where_the_experiment_allows_it(tmp_path):
    with Server(f"sqlite:///{tmp_path}/hbandit.db", admin_keys="admin", client_keys="client") as server:
        shop = Elsewhere(server)
        batch = {"requests": [shop.made("d")]}

        def statuses(key):
            with httpx.Client(base_url=server.url, headers={"X-API-Key": key}, trust_env=False) as http:
                answers = http.get(f"{shop.path}/scorer"), http.post("/decisions/batch", json=batch)
                others = (
                    http.patch(shop.path, json={"local": True}),
                    http.get(f"{shop.path}/decisions/scorer"),
                )
            return [each.status_code for each in (*answers, *others)]

        assert statuses("client") == [200, 200, 403, 403]
        assert statuses("wrong") == [401] * 4
        shop.patch(local=False).raise_for_status()
        assert statuses("client") == [403] * 4
        assert statuses("admin")[:2] == [403, 403]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"sticky_seconds": 60}, "sticky_seconds: "), ({"policy": {"name": "menu"}}, "local: needs the")],
)
def test_what_cannot_be_done_elsewhere_is_refused_by_name(sqlite_server, fields, cause):
    answers = [
        sqlite_server.http.post(
            "/experiments", json={"name": "refused", "local": True, "dimension": 2, **fields}
        ),
        sqlite_server.http.patch(
            f"/experiments/{sqlite_server.create(local=True, dimension=2)}", json=fields
        ),
        sqlite_server.http.patch(
            f"/experiments/{sqlite_server.create(dimension=2, **fields)}", json={"local": True}
        ),
    ]
    assert [(each.status_code, each.json()["detail"][: len(cause)]) for each in answers] == [(422, cause)] * 3


def test_the_scorer_is_plain_arrays_under_an_etag_that_moves_with_what_it_holds(server):
    shop = Elsewhere(server)
    first = server.http.get(f"{shop.path}/scorer")
    assert first.headers["ETag"] == f'"{first.json()["scorer"]}"'
    assert float(first.headers["Hbandit-Time"]) == pytest.approx(time.time(), abs=60)
    for array in first.json()["model"]["arrays"].values():
        assert np.frombuffer(base64.b64decode(array["data"]), array["dtype"]).size == np.prod(array["shape"])
    tag = first.headers["ETag"]
    for change in (
        lambda: shop.play(1, 2, 3),
        lambda: shop.patch(control={"arm": "a"}),
        lambda: server.post(f"{shop.path}/arms", put=[{"id": "c", "features": {"x": 1}}]),
    ):
        # A proxy that compresses makes the tag a weak one.
        assert (
            server.http.get(f"{shop.path}/scorer", headers={"If-None-Match": f"W/{tag}"}).status_code == 304
        )
        change()
        answer = server.http.get(f"{shop.path}/scorer", headers={"If-None-Match": tag})
        assert answer.status_code == 200
        tag = answer.headers["ETag"]
    catalogue = answer.json()["catalogue"]
    assert zlib.crc32(catalogue["arms"]["c"].encode()) == catalogue["checksum"]
    assert server.get(f"{shop.path}/scorer?catalogue_after=1")["catalogue"]["arms"] == {}


def test_a_decision_is_logged_once_with_its_time_and_the_features_that_it_saw(server):
    shop = Elsewhere(server)
    server.post(
        f"{shop.path}/arms", put=[{"id": "a", "features": {"price": 2}}, {"id": "b", "features": {"x": 1}}]
    )
    asked = {"arms": [{"id": "a", "features": {"rank": 1}}, "b"], "context": {"n": 1}, "unit": "u"}
    made, seen = shop.made("d", **asked), [{"id": "a", "features": {"price": 1}}]
    assert shop.upload(made, made, arms=seen) == ["recorded", "duplicate"]
    other = made | {"choices": [{"arm": "b", "probability": 0.5}]}
    again, conflict = shop.upload(made, other, arms=seen)
    assert (again, conflict[:12]) == ("duplicate", "decision_id:")
    stored = shop.decision("d")
    assert stored["offered"] == [{"id": "a", "features": {"price": 1, "rank": 1}}, "b"]
    assert datetime.fromisoformat(stored["decided_at"]) == datetime.fromisoformat(made["decided_at"])
    assert (stored["scorer"], stored["unit"], stored["context"]) == (made["scorer"], "u", {"n": 1})
    assert shop.select("d", **asked)["choices"] == made["choices"]
    assert (shop.feedback("d", 3), shop.learned()) == ("recorded", 1)
    assert server.get(shop.path)["counts"] == {"decisions": 1, "observations": 1}
    shop.check()


def chose(arm, probability):
    return {"choices": [{"arm": arm, "probability": probability}]}


def test_what_no_scorer_can_have_decided_is_refused_alone(server):
    shop, other = Elsewhere(server), Elsewhere(server)
    faults = [
        (chose("c", 0.5), "choices[0].arm: 'c' is not among"),
        *((chose("a", each), "choices[0].probability: must be at") for each in (0, -1, 1.5, 1e-300)),
        ({"arms": ["a"]}, "choices[0].probability: must be 1,"),
        ({"count": 2, "choices": chose("a", 0.5)["choices"] * 2}, "choices: must have a different arm"),
        ({"decided_at": moment(3600)}, "decided_at: is in the future"),
        ({"decided_at": moment(-3600)}, "decided_at: is too long ago"),
        ({"decided_at": "0001-01-01T00:00:00+23:00", "unit": "u"}, "decided_at: is too long ago"),
        ({"group": "control"}, "group: must be left out"),
        ({"stale": True}, "stale: "),
        ({"scorer": other.scorer()["scorer"]}, "scorer: is none of"),
        ({"scorer": "mine"}, "scorer: is none of"),
        ({"arms": None}, "arms: is required"),
        ({"arms": ["a", "a"]}, "arms: the id 'a' is repeated"),
    ]
    *details, last = shop.upload(*(shop.made("bad", **fields) for fields, _ in faults), shop.made("good"))
    assert [detail[: len(cause)] for detail, (_, cause) in zip(details, faults, strict=True)] == [
        cause for _, cause in faults
    ]
    assert (last, server.get(shop.path)["counts"]["decisions"]) == ("recorded", 1)
    too_many = server.http.post("/decisions/batch", json={"requests": [shop.made("d")] * 1001})
    assert too_many.json()["detail"] == "requests: must have at most 1000 items"
    shop.patch(policy={"name": "uniform"}).raise_for_status()
    eventually(lambda: shop.scorer()["policy"] == "uniform")
    assert shop.upload(shop.made("uneven", **chose("a", 0.9)))[0].startswith(
        "choices[0].probability: must be 0.5"
    )


def test_the_group_is_that_of_the_unit_under_the_scorers_share(sqlite_server):
    shop = Elsewhere(sqlite_server)
    shop.patch(control={"arm": "usual", "share": 0.5}).raise_for_status()
    units = {is_in_control(shop.name, 0.5, f"u{number}", ""): f"u{number}" for number in range(60)}
    usual = {"group": "control", **chose("usual", 1)}
    requests = [
        shop.made("policy", unit=units[False], group="policy"),
        shop.made("control", unit=units[True], **usual),
        shop.made("stale", unit=units[False], stale=True, **usual),
        shop.made("wrong", unit=units[True], group="policy"),
        shop.made("wrong", unit=units[False], **usual),
        shop.made("wrong", unit=units[False]),
    ]
    shop.patch(control={"share": 1}).raise_for_status()
    assert [each[:8] for each in shop.upload(*requests)] == ["recorded"] * 3 + ["group: m"] * 3
    assert [shop.decision(key)["control_share"] for key in ("policy", "control", "stale")] == [0.5, 0.5, 1]


def test_feedback_and_activation_wait_for_their_decision(server):
    shop = Elsewhere(server, aggregate="auto")
    early = shop.made("by-id", defer=True), shop.made("by-unit", unit="u"), shop.made("other-arm")
    for _ in range(2):
        assert shop.feedback("by-id", 1, metrics={"m": 2}) == shop.send("/activate", "by-id") == "pending"
        assert shop.feedback("by-id", 2, feedback_id="more") == shop.by_unit("u", 5) == "pending"
        assert shop.feedback("other-arm", 7, arm="b") == "pending"
    assert [shop.feedback("by-id", 9), shop.by_unit("u", 9)] == ["payoff_conflict"] * 2
    assert shop.pending() == (5, 5)
    assert shop.upload(*early) == ["recorded"] * 3
    assert shop.outcomes("by-id") + shop.outcomes("by-unit") == [("observed", 3), ("observed", 5)]
    assert shop.decision("by-id")["choices"][0]["metrics"] == {"m": 2}
    assert [shop.feedback("by-id", 1), shop.by_unit("u", 5)] == ["duplicate"] * 2
    assert (shop.pending(), shop.strays()) == ((0, 0), [("other-arm", None, 7)])
    shop.check()


def test_feedback_by_unit_goes_to_the_decision_that_it_followed_in_whatever_order_they_arrive(server):
    shop = Elsewhere(server)
    same = moment(-2)
    shop.upload(shop.made("third", unit="u"))
    shop.upload(shop.made("first", unit="u", decided_at=moment(-4)))
    assert shop.upload(*(shop.made(key, unit="u", decided_at=same) for key in "xyz")) == ["recorded"] * 3
    assert shop.by_unit("u", 1, "a", reported_at=shop.decision("first")["decided_at"]) == "recorded"
    assert shop.by_unit("u", 3, "b") == "recorded"
    assert shop.outcomes("first") + shop.outcomes("third") == [("observed", 1), ("observed", 3)]
    assert shop.by_unit("new", 1, reported_at=moment(-2)) == "pending"
    shop.upload(shop.made("afterwards", unit="new"))
    assert shop.outcomes("afterwards") == [("pending", None)]
    shop.select("served", unit="u")
    shop.upload(shop.made("held-up", unit="u", decided_at=moment(-1)))
    assert (shop.by_unit("u", 4, "c"), shop.outcomes("served")) == ("recorded", [("observed", 4)])


def test_feedback_whose_decision_never_comes_is_unattributed_after_the_window(server):
    shop = Elsewhere(server, window_seconds=1)
    assert [shop.feedback("never", 1), shop.by_unit("u", 2), shop.feedback("served", 3)] == ["pending"] * 3
    shop.patch(feedback={"window_seconds": 2}, local=False).raise_for_status()
    assert shop.feedback("unknown", 1) == "unknown_decision"
    shop.patch(feedback={"revise_seconds": 3600}, local=True).raise_for_status()
    shop.select("served")
    eventually(lambda: shop.pending() == (0, 0))
    assert sorted(shop.strays(), key=str) == [("never", None, 1), (None, "u", 2)]
    assert shop.outcomes("served") == [("observed", 3)]
    shop.check()


def test_pending_feedback_is_bounded_and_the_oldest_gives_way(tmp_path):
    command = serving_with("from hbandit.contract import limits\nlimits.PENDING = 10")
    with Server(f"sqlite:///{tmp_path}/hbandit.db", command=command) as server:
        shop = Elsewhere(server)
        assert shop.feedback("oldest", 0) == "pending"
        requests = [{"experiment": shop.name, "decision_id": f"d{n}", "payoff": n} for n in range(1, 12)]
        statuses = [each["status"] for each in server.post("/feedback/batch", requests=requests)["results"]]
        assert statuses == ["pending"] * 9 + ["unattributed"] * 2
        eventually(lambda: shop.pending() == (9, 9))
        assert sorted(payoff for *_, payoff in shop.strays()) == [0, 10, 11]


def test_what_is_dated_before_its_units_erasure_is_dropped_with_its_feedback(server):
    shop = Elsewhere(server)
    before, reported_at = shop.made("before", unit="u"), moment(-0.01)
    assert shop.feedback("before", 1) == shop.by_unit("u", 2) == "pending"
    time.sleep(0.01)
    shop.patch(local=False).raise_for_status()
    shop.ask(erase={"unit": "u"}).raise_for_status()
    shop.patch(local=True).raise_for_status()
    assert shop.upload(before, shop.made("after", unit="u", decided_at=moment(0.01))) == [
        "dropped",
        "recorded",
    ]
    assert shop.feedback("before", 1) == shop.by_unit("u", 2, reported_at=reported_at) == "late"
    assert shop.pending() == (0, 0)
    assert [(row["decision_id"], row["feedback"]) for row in exported(server, shop.name)] == [("after", None)]


def test_an_erased_units_hash_goes_after_seven_days(tmp_path):
    with Server(f"sqlite:///{tmp_path}/hbandit.db") as server:
        shop = Elsewhere(server)
        for unit in ("eight days ago", "four days ago"):
            shop.ask(erase={"unit": unit}).raise_for_status()
            server.sql("UPDATE erasures SET erased_at = erased_at - 4 * 86400")
        server.restart()
        eventually(lambda: server.sql("SELECT count(*) FROM erasures") == [(1,)])


def answered_in_part(server):
    """An experiment whose silence is about to come due, and an earlier decision that has not arrived."""
    shop = Elsewhere(server, stated=False, default_payoff=0)
    scorer = shop.scorer()["scorer"]
    held_up = shop.made("held-up", scorer=scorer)
    shop.upload(*(shop.made(f"d{number}", scorer=scorer) for number in range(20)))
    for number in range(1, 20, 2):
        shop.feedback(f"d{number}", 1)
    return shop, held_up


def test_a_decision_that_arrives_after_its_time_was_swept_is_still_settled(server):
    shop, held_up = answered_in_part(server)
    eventually(lambda: shop.outcomes("d0") == [("defaulted", 0)])
    shop.upload(held_up)
    eventually(lambda: shop.outcomes("held-up") == [("defaulted", 0)])


HELD_SWEEP = """
import asyncio, pathlib
from hbandit.engine.settling.sweep import Sweep
store, gate = Sweep._store, pathlib.Path({gate!r})

async def held(self, *arguments, **progress):
    if self._schedule.due_through > self._stored.due_through and not gate.exists():
        gate.write_text("")
        while not gate.read_text():
            await asyncio.sleep(0.01)
    return await store(self, *arguments, **progress)

Sweep._store = held
"""


def test_so_is_one_that_arrives_while_the_sweep_passes_its_time(tmp_path):
    gate = tmp_path / "gate"
    command = serving_with(HELD_SWEEP.format(gate=str(gate)))
    with Server(f"sqlite:///{tmp_path}/hbandit.db", command=command) as server:
        shop, held_up = answered_in_part(server)
        eventually(gate.exists)
        shop.upload(held_up)
        gate.write_text("open")
        eventually(lambda: shop.outcomes("held-up") == [("defaulted", 0)])


def test_feedback_is_in_time_though_an_outage_has_outlasted_the_window(server):
    shop = Elsewhere(server, window_seconds=3)
    shop.upload(shop.made("d", decided_at=moment(-4)))
    assert shop.feedback("d", 1) == "recorded"
