import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.server import Server, eventually

FILMS = [{"id": f"{brand}{number}", "features": {"brand": brand}} for brand in "xyz" for number in range(3)]
ONE_EACH = {"feature": "brand", "per_decision": 1}
UNIFORM = {"name": "uniform"}
COSTS = {"none": 0, "ten-off": 10}


def select_many(server, name, number, **fields):
    return server.post("/select/batch", requests=[{"experiment": name, **fields}] * number)["results"]


def arms_of(answer):
    return [choice["arm"] for choice in answer["choices"]]


def standings(server, name):
    return server.get(f"/experiments/{name}/results")["rules"]


def patch(server, name, **body):
    return server.http.patch(f"/experiments/{name}", json=body)


def report(server, name, answers, **fields):
    """Each coupon is used, and doubles the payoff. Returns the discounts."""
    requests = [
        {
            "experiment": name,
            "decision_id": each["decision_id"],
            "payoff": 20 + 2 * COSTS[each["arm"]] + place % 3,
        }
        | {"metrics": {"discount": COSTS[each["arm"]]}, **fields}
        for place, each in enumerate(answers)
    ]
    server.post("/feedback/batch", requests=requests)
    return sum(COSTS[each["arm"]] for each in answers)


def sell(server, name, rounds, size=10):
    return sum(report(server, name, select_many(server, name, size)) for _ in range(rounds))


def within_one_hour(seconds):
    """A test of one period must not straddle two."""
    if (left := 3600 - time.time() % 3600) < seconds:
        time.sleep(left + 1)


def test_a_pin_is_certain_stored_and_learned(server):
    name = server.create(arms=FILMS)
    asked = {"experiment": name, "count": 3, "pins": {"1": "z2"}, "decision_id": "page"}
    answer = server.post("/select", **asked)
    assert answer["choices"][1] == {"arm": "z2", "probability": 1} and "broke" not in answer
    assert server.post("/select", **asked) == answer
    assert server.http.post("/select", json=asked | {"pins": {"0": "z2"}}).status_code == 409
    server.post("/feedback", experiment=name, decision_id="page", arm="z2", payoff=1)
    assert server.get(f"/experiments/{name}/state")["observations"] == 1
    assert server.get(f"/experiments/{name}/decisions/page")["pins"] == {"1": "z2"}


@pytest.mark.parametrize(
    "pins", [{"0": "nobody"}, {"2": "x0"}, {"0": "x0", "1": "x0"}, {"top": "x0"}, ["x0"]]
)
def test_a_pin_that_cannot_be_is_refused(server, pins):
    refusal = server.http.post(
        "/select", json={"experiment": server.create(arms=FILMS), "count": 2, "pins": pins}
    )
    assert refusal.status_code == 422 and refusal.json()["detail"].startswith("pins")


def test_a_reused_decision_must_have_the_pins(server):
    asked = {"experiment": server.create(arms=FILMS, sticky_seconds=60), "unit": "u"}
    first = server.post("/select", **asked, pins={"0": "x0"})
    assert server.post("/select", **asked)["decision_id"] == first["decision_id"]
    assert server.post("/select", **asked, pins={"0": "y0"})["arm"] == "y0"


def test_per_decision_holds_and_an_offer_that_cannot_meet_it_says_so(server):
    name = server.create(arms=FILMS, rules=[{"arm": "x0", "max_share": 1}, ONE_EACH])
    for answer in select_many(server, name, 30, count=3):
        assert sorted(arm[0] for arm in arms_of(answer)) == list("xyz") and "broke" not in answer
    assert standings(server, name)[1] == {"rule": ONE_EACH, "value": 1, "holds": True, "price": None}
    asked = {"experiment": name, "count": 4, "decision_id": "crowded"}
    assert server.post("/select", **asked)["broke"] == server.post("/select", **asked)["broke"] == [1]
    assert standings(server, name)[1] == {"rule": ONE_EACH, "value": 2, "holds": False, "price": None}


def test_shares_are_of_the_policys_group_and_can_be_patched(server):
    name = server.create(arms=list("abc"), control={"arm": "a", "share": 0.3})
    rules = [{"arm": "a", "max_share": 0.1}, {"arm": "b", "min_share": 0.7}]
    assert patch(server, name, rules=rules).json()["rules"] == rules
    counts = Counter(each["arm"] for each in select_many(server, name, 1000) if each["group"] == "policy")
    found = [counts[arm] / counts.total() for arm in "ab"]
    assert found[0] < 0.12 and found[1] > 0.68
    assert [(each["value"], each["holds"]) for each in standings(server, name)] == [
        (pytest.approx(each), True) for each in found
    ]
    assert patch(server, name, rules=[]).json()["rules"] == standings(server, name) == []


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"rules": [{"arm": "a", "min_share": 0.5, "max_share": 0.2}]}, "above `max_share`"),
        ({"rules": [{"arm": "a", "min_share": 0.5}, {"arm": "a", "max_share": 0.2}]}, "above the other's"),
        ({"rules": [{"arm": arm, "min_share": 0.6} for arm in "ab"]}, "more than 1"),
        ({"rules": [{"metric": "discount", "budget": 5}]}, "`period`"),
        ({"rules": [{"per_unit": 1, "period": "day"}], "local": True}, "per_unit"),
        ({"rules": [{"metric": "m", "budget": 5, "period": "day"}], "local": True}, "budget"),
        ({"rules": [{"arm": str(arm), "max_share": 0.5} for arm in range(21)]}, "20"),
    ],
)
def test_rules_that_cannot_stand_are_refused(server, fields, words):
    name = server.create(arms=["a", "b"])
    created = server.http.post("/experiments", json={"name": "never", "arms": ["a", "b"], **fields})
    for refusal in (created, patch(server, name, **fields)):
        assert refusal.status_code == 422
        assert refusal.json()["detail"].startswith("rules") and words in refusal.json()["detail"]


def test_a_unit_gets_an_arm_so_often_and_no_more(server):
    within_one_hour(20)
    name = server.create(arms=list("abc"), policy=UNIFORM, rules=[{"per_unit": 2, "period": "hour"}])
    answers = select_many(server, name, 6, unit="u")
    assert Counter(each["arm"] for each in answers) == dict.fromkeys("abc", 2)
    assert not any("broke" in each for each in answers) and answers[-1]["probability"] == 1
    stored = server.get(f"/experiments/{name}/decisions/{answers[-1]['decision_id']}")
    assert sorted([*stored["excluded"], stored["arm"]]) == list("abc")
    assert [(each["value"], each["holds"]) for each in standings(server, name)] == [(2, True)]
    assert server.post("/select", experiment=name, unit="u")["broke"] == [0]
    server.post(f"/experiments/{name}/corrections", erase={"unit": "u"})
    assert server.get(f"/experiments/{name}/decisions/{answers[-1]['decision_id']}")["excluded"] is None
    assert "broke" not in server.post("/select", experiment=name, unit="u")


def test_a_mean_holds_and_has_a_price(server):
    name = server.create(stated=False, arms=list(COSTS), rules=[{"metric": "discount", "max_mean": 3}])
    mean = sell(server, name, 80) / 800
    (standing,) = standings(server, name)
    assert 2.6 < mean < 3.09 and standing["value"] == pytest.approx(mean) and standing["holds"]
    assert 1.3 < standing["price"] < 3


def test_a_limit_that_exploring_alone_exceeds_has_no_absurd_price(sqlite_server):
    name = sqlite_server.create(arms=list(COSTS), rules=[{"metric": "discount", "max_mean": 0.001}])
    sell(sqlite_server, name, 40)
    assert (standings(sqlite_server, name)[0]["price"] or 0) < 3


@pytest.mark.parametrize(("silence", "mean"), [(None, 10), (0, 2.5)])
def test_a_mean_has_the_silent_choices_only_if_silence_counts(server, silence, mean):
    rules = [{"metric": "discount", "max_mean": 3}]
    name = server.create(arms=["ten-off"], rules=rules, feedback={"default_payoff": silence})
    report(server, name, select_many(server, name, 20)[:5])
    assert [(each["value"], each["holds"]) for each in standings(server, name)] == [(mean, mean < 3)]


def test_a_budget_is_paced_and_counts_feedback_that_is_not_yet_learned(server):
    within_one_hour(30)
    rules = [{"metric": "discount", "budget": 200, "period": "hour"}]
    name = server.create(arms=list(COSTS), policy=UNIFORM, rules=rules, feedback={"aggregate": "sum"})
    spent = sum(report(server, name, select_many(server, name, 5), feedback_id="order") for _ in range(60))
    assert 0 < spent <= 200
    assert [(each["value"], each["holds"]) for each in standings(server, name)] == [(spent, True)]


def test_a_budget_that_is_added_counts_what_its_period_has_spent(server):
    within_one_hour(20)
    name = server.create(arms=list(COSTS), policy=UNIFORM, feedback={"aggregate": "auto"})
    answers = select_many(server, name, 40)
    spent = report(server, name, answers) + report(server, name, answers[:20], feedback_id="again")
    patch(server, name, rules=[{"metric": "discount", "budget": spent, "period": "day"}])
    assert sell(server, name, 3) == 0
    coupon = next(each["decision_id"] for each in answers[20:] if each["arm"] == "ten-off")
    assert server.post("/select", experiment=name, arms=["ten-off"])["broke"] == [0]
    server.post(f"/experiments/{name}/corrections", payoffs=[{"decision_id": coupon, "payoff": None}])
    assert standings(server, name)[0]["value"] == spent - 10


@pytest.mark.parametrize("silence", [None, 0], ids=["learned", "waiting"])
def test_a_budget_that_is_added_leaves_out_the_costs_that_were_taken_back(server, silence):
    within_one_hour(20)
    name = server.create(arms=["ten-off"], feedback={"default_payoff": silence})
    answers = select_many(server, name, 3)
    report(server, name, answers)
    for place, payoff in [(0, None), (1, None), (1, 5)]:
        item = {"decision_id": answers[place]["decision_id"], "payoff": payoff}
        server.post(f"/experiments/{name}/corrections", payoffs=[item])
    patch(server, name, rules=[{"metric": "discount", "budget": 100, "period": "day"}])
    assert eventually(lambda: standings(server, name)[0]["value"]) == 20


def test_results_warn_of_a_rule_whose_metric_is_never_reported(sqlite_server):
    name = sqlite_server.create(
        arms=list(COSTS), policy=UNIFORM, rules=[{"metric": "Discount", "max_mean": 1}]
    )
    sell(sqlite_server, name, 1, 100)
    warnings = sqlite_server.get(f"/experiments/{name}/results")["warnings"]
    assert "'Discount'" in {each["code"]: each["message"] for each in warnings}["unreported_metric"]


def test_a_spent_budget_stays_spent_after_many_free_choices_and_a_restart(tmp_path):
    within_one_hour(60)
    with Server(f"sqlite:///{tmp_path}/hbandit.db") as server:
        rules = [{"metric": "discount", "budget": 10, "period": "day"}]
        name = server.create(arms=list(COSTS), policy=UNIFORM, rules=rules)
        assert sell(server, name, 1, 40) >= 10
        assert {each["arm"] for _ in range(6) for each in select_many(server, name, 1000)} == {"none"}
        report(server, name, select_many(server, name, 1))
        server.restart()
        assert sell(server, name, 2) == 0


def test_rules_hold_across_replicas_that_race_and_across_a_restart(postgres):
    postgres_url = postgres.new_database()
    within_one_hour(60)
    arms = [str(number) for number in range(12)]
    with Server(postgres_url) as one, Server(postgres_url) as other, ThreadPoolExecutor(8) as pool:
        name = one.create(arms=arms, rules=[{"per_unit": 2, "period": "day"}])
        asked = [(server, f"unit-{unit}") for unit in range(4) for server in [one, other] * 6]
        answers = pool.map(
            lambda each: each[0].post("/select", experiment=name, unit=each[1], count=2), asked
        )
        counts = Counter(
            (unit, arm)
            for (_, unit), each in zip(asked, answers, strict=True)
            if "broke" not in each
            for arm in arms_of(each)
        )
        assert max(counts.values()) == 2 and counts.total() >= 88
        name = one.create(arms=list(COSTS), rules=[{"metric": "discount", "budget": 150, "period": "month"}])
        spent = sum(sell(server, name, 1, 3) for server in [one, other] * 20)
        one.restart()
        spent += sell(one, name, 10)
        assert (
            0 < spent <= 150
            and standings(one, name)[0]["value"] == standings(other, name)[0]["value"] == spent
        )


def test_an_evaluation_keeps_the_rules_also_after_an_export_and_an_import(server):
    worth = dict(zip((arm["id"] for arm in FILMS), [9, 8, 7, 4, 2, 0, 3, 1, 0], strict=True))
    rules = [ONE_EACH, {"per_unit": 1, "period": "month"}]
    name = server.create(arms=FILMS, policy=UNIFORM, rules=rules)
    answers = select_many(server, name, 600, count=3, scores=worth, pins={"1": "z1"})
    answers += select_many(server, name, 2, count=3, scores=worth, unit="u")
    requests = [
        {"experiment": name, "decision_id": each["decision_id"], "arm": arm, "payoff": worth[arm]}
        for each in answers
        for arm in arms_of(each)
    ]
    for part in np.array_split(requests, 2):
        server.post("/feedback/batch", requests=list(part))
    evaluated = server.post(f"/experiments/{name}/evaluate", scores=True)
    assert evaluated["estimates"][1]["value"] == pytest.approx(9 + 1 + 4, abs=0.2)
    exported = server.http.get(f"/experiments/{name}/decisions").content
    rows = list(map(json.loads, exported.splitlines()))
    assert rows[0]["pins"] == {"1": "z1"} and sorted(rows[-1]["excluded"]) == sorted(arms_of(answers[-2]))
    for form in ("jsonl", "csv", "parquet"):
        copy = server.create(arms=FILMS, policy=UNIFORM, rules=rules)
        exported = server.http.get(f"/experiments/{name}/decisions?format={form}").content
        assert server.http.post(f"/experiments/{copy}/import?format={form}", content=exported).is_success
        assert server.post(f"/experiments/{copy}/evaluate", scores=True) == evaluated


def test_retention_leaves_the_decisions_that_per_unit_counts(tmp_path):
    within_one_hour(60)
    with Server(f"sqlite:///{tmp_path}/hbandit.db", retention_days=1e-5) as server:
        settings = {"arms": ["a", "b"], "feedback": {"window_seconds": 1}}
        ruled, free = (
            server.create(**settings, rules=[{"per_unit": 1, "period": "day"}]),
            server.create(**settings),
        )
        first = server.post("/select", experiment=ruled, unit="u")
        server.post("/select", experiment=free, unit="u", decision_id="later")
        eventually(lambda: server.http.get(f"/experiments/{free}/decisions/later").status_code == 404)
        second = server.post("/select", experiment=ruled, unit="u")
        assert second["arm"] != first["arm"] and second["probability"] == 1
