"""Gaps, winners and the warnings that go with them, through a real server."""

import numpy as np
import pytest

from tests.support.results import import_rows, play, results, warnings
from tests.support.server import eventually

UNIFORM = {"name": "uniform"}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("logged", "timed"), [(True, True), (False, True), (False, False)])
def test_an_imported_log_whose_traffic_moved_as_rates_fell(sqlite_server, rng, logged, timed):
    rows = []
    for number in range(8000):
        chance, rate = (0.1, 0.4) if number < 4000 else (0.9, 0.1)
        better = rng.random() < chance
        rows.append(
            {
                "arm": "better" if better else "worse",
                "payoff": int(rng.random() < rate + 0.12 * better),
                **({"decided_at": 1.7e9 + 60 * number} if timed else {}),
                **({"probability": chance if better else 1 - chance} if logged else {}),
            }
        )
    name = sqlite_server.create(policy=UNIFORM, arms=["worse", "better"])
    import_rows(sqlite_server, name, rows)
    shown = results(sqlite_server, name)
    better, worse = sorted(shown["arms"], key=lambda arm: arm["arm"])
    assert worse["raw_mean"] > better["raw_mean"]
    assert shown["leader"] == shown["winner"] == "better"
    assert (better["gap"]["value"], shown["versus_control"], shown["metrics"]) == (0, None, [])
    assert 0 < worse["gap"]["interval"][0] < 0.12 < worse["gap"]["interval"][1]
    assert set(warnings(sqlite_server, name)) == {"baseline_moved"}


def test_a_withdrawn_arm_is_no_longer_the_winner(sqlite_server, rng):
    name = sqlite_server.create(policy=UNIFORM, arms=["0", "2", "4"], seed=1)
    play(sqlite_server, name, 400, lambda arm: rng.normal(int(arm)))
    assert results(sqlite_server, name)["winner"] == "4"
    sqlite_server.http.patch(f"/experiments/{name}", json={"arms": ["0", "2"]})
    assert results(sqlite_server, name)["winner"] == "2"


def test_earning_without_a_winner_says_what_would_settle_it(sqlite_server, rng):
    for aim in ("earn", "prove"):
        name = sqlite_server.create(policy={"name": "auto", "aim": aim}, arms=["a", "b"], seed=1)
        play(sqlite_server, name, 200, lambda arm: rng.normal())
        assert ("aim to prove" in warnings(sqlite_server, name).get("undecided", "")) == (aim == "earn")


@pytest.mark.slow
@pytest.mark.parametrize("rules", [{}, {"window_seconds": 1.5, "default_payoff": 0}])
def test_an_arm_whose_calls_time_out_wins_nothing_until_they_are_reported(server, rng, rules):
    def latency(arm):
        return rng.normal(100, 5) if arm == "steady" else rng.normal(50, 5) if rng.random() < 0.6 else None

    name = server.create(policy=UNIFORM, arms=["steady", "flaky"], goal="minimize", feedback=rules, seed=1)
    play(server, name, 300, latency)
    message = eventually(lambda: warnings(server, name).get("uneven_feedback"))
    assert "'flaky'" in message and "timeout" in message and "`feedback.default_payoff` 0" not in message
    eventually(lambda: results(server, name)["leader"] == "flaky")
    assert results(server, name)["winner"] is None
    play(server, name, 300, lambda arm: latency(arm) or 1000)
    eventually(lambda: not {"uneven_feedback", "missing_feedback"} & set(warnings(server, name)))


def test_silence_that_means_no_purchase_is_not_uneven_feedback(sqlite_server):
    rules = {"window_seconds": 1, "default_payoff": 0}
    name = sqlite_server.create(policy=UNIFORM, arms=["sells", "never"], feedback=rules, seed=1)
    play(sqlite_server, name, 200, lambda arm: 5 if arm == "sells" else None)
    eventually(lambda: results(sqlite_server, name)["observations"] == 200)
    assert warnings(sqlite_server, name) == {}


@pytest.mark.parametrize("default", [None, 0, "auto"])
def test_feedback_that_never_came_or_has_stopped_is_warned_of_until_it_comes(sqlite_server, default):
    server = sqlite_server
    name = server.create(policy=UNIFORM, arms=["a"], feedback={"default_payoff": default})
    play(server, name, 60, lambda arm: None)
    assert list(warnings(server, name)) == ["no_feedback"]
    play(server, name, 150, lambda arm: 1)
    assert warnings(server, name) == {}
    play(server, name, 60, lambda arm: None)
    assert "default_payoff" not in eventually(lambda: warnings(server, name).get("feedback_stopped"))
    play(server, name, 150, lambda arm: 1)
    assert warnings(server, name) == {}


@pytest.mark.slow
def test_the_warning_of_late_feedback_clears_with_a_longer_window(sqlite_server):
    server = sqlite_server
    name = server.create(policy=UNIFORM, arms=["a"], feedback={"window_seconds": 1, "default_payoff": 0})
    decision_id = server.post("/select", experiment=name)["decision_id"]
    eventually(lambda: results(server, name)["observations"])
    server.post("/feedback", experiment=name, decision_id=decision_id, payoff=1)
    assert list(warnings(server, name)) == ["late_feedback"]
    server.http.patch(f"/experiments/{name}", json={"feedback": {"window_seconds": 60}})
    play(server, name, 100, lambda arm: 1)
    assert warnings(server, name) == {}


def test_imported_traffic_that_belies_its_probabilities(sqlite_server, rng):
    name = sqlite_server.create(policy=UNIFORM, arms=["a", "b"])
    arms = rng.choice(["a", "b"], 1000, p=[0.8, 0.2]).tolist()
    import_rows(
        sqlite_server, name, [{"arm": arm, "payoff": rng.normal(), "probability": 0.5} for arm in arms]
    )
    assert f"'a' has {arms.count('a') / 500:.3g} times" in warnings(sqlite_server, name)["traffic_mismatch"]


def test_the_policy_against_a_control_by_payoff_and_by_metric(sqlite_server, rng):
    server = sqlite_server
    guardrails = [{"metric": "errors", "goal": "minimize", "tolerance": 5}]
    control = {"arm": "old", "share": 0.5, "guardrails": guardrails}
    name = server.create(policy=UNIFORM, arms=["new"], control=control, seed=1)
    requests = [{"experiment": name, "unit": f"user-{number}"} for number in range(400)]
    feedback = [
        {
            "experiment": name,
            "decision_id": each["decision_id"],
            "payoff": rng.normal(10 + 2 * (each["arm"] == "new")),
            "metrics": {"errors": int(each["arm"] == "new")},
        }
        for each in server.post("/select/batch", requests=requests)["results"]
    ]
    server.post("/feedback/batch", requests=feedback)
    shown = results(server, name)
    versus, (errors,) = shown["versus_control"], shown["metrics"]
    assert (versus["verdict"], versus["per"], shown["warnings"]) == ("better", "unit", [])
    assert versus["relative_interval"][0] < 0.2 < versus["relative_interval"][1]
    assert (errors["arms"], errors["versus_control"]["verdict"]) == ([{"arm": "new", "mean": 1}], "worse")

    play(server, name, 600, lambda arm: rng.normal(12) if arm == "new" else None)
    assert "the control" in eventually(lambda: warnings(server, name).get("uneven_feedback"))
    assert "control's group" in warnings(server, name)["control_mismatch"]
    shown = results(server, name)
    assert shown["versus_control"]["verdict"] is shown["metrics"][0]["versus_control"]["verdict"] is None


def test_feedback_that_finds_no_unit_is_warned_of(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM, arms=["a"])
    lost = [
        {"experiment": name, "unit": f"u{number}", "feedback_id": "1", "payoff": 1} for number in range(60)
    ]
    sqlite_server.post("/feedback/batch", requests=lost)
    assert list(warnings(sqlite_server, name)) == ["unattributed_feedback"]
    play(sqlite_server, name, 100, lambda arm: 1)
    assert warnings(sqlite_server, name) == {}


def test_a_metric_has_no_better_or_worse_until_it_has_a_goal(sqlite_server, rng):
    server = sqlite_server
    name = server.create(policy=UNIFORM, arms=["new"], control={"arm": "old", "share": 0.5})
    path = f"/experiments/{name}"
    feedback = [
        {
            "experiment": name,
            "decision_id": each["decision_id"],
            "payoff": 1,
            "metrics": {"latency": rng.normal(61 if each["arm"] == "new" else 100, 10)},
        }
        for each in server.post("/select/batch", requests=[{"experiment": name}] * 200)["results"]
    ]
    server.post("/feedback/batch", requests=feedback)

    def judged(**change):
        server.http.patch(path, json=change).raise_for_status()
        (latency,) = results(server, name)["metrics"]
        page = server.http.get(f"/?experiment={name}").text
        assert ("%, better" in page, "%, worse" in page) == (latency["goal"] == "minimize", False)
        return latency["goal"], latency["versus_control"]["verdict"]

    assert judged() == (None, None)
    assert judged(metric_goals={"latency": "minimize"}) == ("minimize", "better")
    assert server.get(path)["metric_goals"] == {"latency": "minimize"}
    assert judged(control={"guardrails": [{"metric": "latency"}]}) == ("minimize", "better")
    assert judged(metric_goals={}, control={"guardrails": []}) == (None, None)
    rule = {"metric": "latency", "goal": "minimize"}
    assert judged(control={"guardrails": [rule]}) == ("minimize", "better")
    for goals in ({"latency": "maximize"}, {"payoff": "minimize"}, {"errors": "less"}):
        assert server.http.patch(path, json={"metric_goals": goals}).status_code == 422


def test_a_guardrail_works_on_a_metric_that_came_after_many_others(sqlite_server, rng):
    server = sqlite_server
    control = {"arm": "old", "share": 0.5, "guardrails": [{"metric": "margin"}]}
    name = server.create(policy=UNIFORM, arms=["new"], control=control)
    feedback = [
        {
            "experiment": name,
            "decision_id": each["decision_id"],
            "payoff": 1,
            "metrics": {f"m{number}": 1}
            if number < 40
            else {"margin": rng.normal(3 * (each["arm"] == "old"))},
        }
        for number, each in enumerate(
            server.post("/select/batch", requests=[{"experiment": name}] * 300)["results"]
        )
    ]
    server.post("/feedback/batch", requests=feedback[:40])
    server.post("/feedback/batch", requests=feedback[40:])
    eventually(lambda: server.get(f"/experiments/{name}")["control"]["share"] == 1)
    assert "margin" in [each["metric"] for each in results(server, name)["metrics"]]


def test_an_arm_for_members_only_is_compared_among_members(sqlite_server, rng):
    name, rows = sqlite_server.create(policy=UNIFORM), []
    for member in (rng.random(1500) < 0.4).tolist():
        offered = ["basic", "lounge"] if member else ["basic"]
        arm = offered[rng.integers(len(offered))]
        payoff = rng.normal(10 + 20 * member - 2 * (arm == "lounge"))
        rows.append({"arm": arm, "offered": offered, "probability": 1 / len(offered), "payoff": payoff})
    import_rows(sqlite_server, name, rows)
    shown = results(sqlite_server, name)
    assert (shown["winner"], shown["arms"][1]["gap"]["value"]) == ("basic", pytest.approx(2, abs=0.5))
    page = sqlite_server.http.get(f"/?experiment={name}").text
    assert "Means are made from the gaps" in page and 'title="None"' not in page
