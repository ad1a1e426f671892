"""/results and /evaluate, through a real server."""

import threading

import numpy as np
import pytest

from tests.support.results import import_rows, play, results, warnings
from tests.support.server import Server, eventually

UNIFORM = {"name": "uniform"}


def uniform_rows(count, **means):
    rng = np.random.default_rng(0)
    return [
        {"arm": arm, "payoff": rng.normal(means[arm]), "probability": 1 / len(means)}
        for arm in rng.choice(list(means), count).tolist()
    ]


def test_results_from_nothing_to_a_winner(server):
    name = server.create(policy=UNIFORM, arms=["a", "b"], seed=1)
    empty = results(server, name)
    assert [(arm["arm"], arm["observations"], arm["mean"], arm["interval"]) for arm in empty["arms"]] == [
        ("a", 0, None, None),
        ("b", 0, None, None),
    ]
    assert (empty["winner"], empty["tail_index"], empty["lift"], empty["warnings"]) == (None, None, None, [])

    rng = np.random.default_rng(0)
    played = play(server, name, 400, lambda arm: rng.normal(3 * (arm == "b")))
    shown = results(server, name)
    best = shown["arms"][0]
    payoffs = [payoff for arm, payoff in played if arm == "b"]
    assert (shown["winner"], shown["observations"], shown["warnings"]) == ("b", 400, [])
    assert (best["observations"], best["share"]) == (len(payoffs), len(payoffs) / 400)
    assert best["mean"] == best["raw_mean"] == pytest.approx(np.mean(payoffs))
    assert best["interval"][0] < 3 < best["interval"][1]
    assert shown["lift"]["interval"][0] < 0 < shown["lift"]["interval"][1]
    assert shown["interval_kind"] == "asymptotic_confidence_sequence"
    assert set(shown["suggested_parameters"]) == {"menu", "tofu", "htinf"}


def test_results_follow_a_frozen_experiment_a_change_of_arms_and_a_deletion(sqlite_server):
    server = sqlite_server
    name = server.create(policy=UNIFORM, arms=["a"])
    server.http.patch(f"/experiments/{name}", json={"status": "frozen"})
    play(server, name, 3, lambda arm: 1)
    assert results(server, name)["observations"] == 3
    server.http.patch(f"/experiments/{name}", json={"arms": ["a", "new"]})
    assert [arm["arm"] for arm in results(server, name)["arms"]] == ["a", "new"]
    server.http.delete(f"/experiments/{name}")
    assert server.http.get(f"/experiments/{name}/results").json()["code"] == "unknown_experiment"
    server.create(name=name, policy=UNIFORM)
    assert results(server, name)["arms"] == []


def test_results_cover_a_long_import_at_once_and_then_need_only_their_snapshot(tmp_path):
    with Server(f"sqlite:///{tmp_path}/hbandit.db") as server:
        name = server.create(policy=UNIFORM, arms=["a", "b"])
        results(server, name)
        import_rows(server, name, uniform_rows(25_100, a=0, b=1))
        before = eventually(lambda: "catching_up" not in warnings(server, name) and results(server, name))
        assert (before["observations"], before["winner"]) == (25_100, "b")
        eventually(lambda: server.sql("SELECT 1 FROM snapshots WHERE kind = 'summary' AND position = 25000"))
        eventually(lambda: server.sql("SELECT 1 FROM snapshots WHERE kind = 'policy' AND position = 24000"))
        server.kill()
        server.sql("DELETE FROM observations WHERE position < 24000")
        server.start()
        assert results(server, name) == before
        evaluation = server.post(f"/experiments/{name}/evaluate", arm="a")
        assert evaluation["observations"] == 1101
        assert [warning["code"] for warning in evaluation["warnings"]] == ["pruned_log"]


def test_feedback_that_is_all_late_is_told_apart_from_none_at_all(server):
    name = server.create(policy=UNIFORM, arms=["a"], feedback={"window_seconds": 1})
    server.post("/select/batch", requests=[{"experiment": name, "decision_id": each} for each in range(60)])
    (never,) = results(server, name)["warnings"]
    assert (never["code"], never["remedies"], "default_payoff" in never["message"]) == (
        "no_feedback",
        [],
        False,
    )
    eventually(lambda: server.get(f"/experiments/{name}/decisions/0")["closed"])
    assert server.post("/feedback", experiment=name, decision_id=0, payoff=5) == {"status": "late"}
    (late,) = results(server, name)["warnings"]
    assert late["code"] == "late_feedback"
    server.http.patch(f"/experiments/{name}", json=late["remedies"][0]["change"]).raise_for_status()
    assert server.post("/feedback", experiment=name, decision_id=1, payoff=5) == {"status": "revised"}
    assert "late_feedback" not in warnings(server, name)


def test_missing_feedback_is_warned_of_before_any_window_closes(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM, arms=["a"])
    sales = iter([5, None, None, None] * 25)
    play(sqlite_server, name, 100, lambda arm: next(sales))
    assert "75%" in eventually(lambda: warnings(sqlite_server, name).get("missing_feedback"))


def test_what_a_policy_cannot_use_is_warned_of(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM, arms=[{"id": "a", "features": {"size": 2}}])
    play(sqlite_server, name, 1, lambda arm: 1, context={"country": "DE"})
    assert set(warnings(sqlite_server, name)) == {"unused_context", "unused_features"}
    assert not results(sqlite_server, name)["weighted"]


def test_the_policys_own_warnings_are_shown(sqlite_server):
    policy = {"name": "adatinf", "horizon": 20, "payoff_ceiling": 1}
    name = sqlite_server.create(policy=policy, arms=["a", "b"])
    play(sqlite_server, name, 100, lambda arm: 500)
    assert {"horizon_passed", "payoff_ceiling_exceeded"} <= set(warnings(sqlite_server, name))


def test_an_imported_context_is_taken_to_confound(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM, arms=["a", "b"])
    import_rows(sqlite_server, name, [{"arm": "a", "payoff": 3, "context": {"rich": True}}])
    (arm, _) = results(sqlite_server, name)["arms"]
    assert (arm["mean"], arm["raw_mean"]) == (None, 3)
    assert "confounded" in warnings(sqlite_server, name)


def test_evaluate_an_arm_and_policies(server):
    name = server.create(policy=UNIFORM, arms=["1", "2"], goal="minimize")
    rows = uniform_rows(1500, **{"1": 5, "2": 7})
    import_rows(server, name, rows)
    before = results(server, name)

    def estimates(**body):
        answer = server.post(f"/experiments/{name}/evaluate", **body)
        return answer, {each["estimator"]: each for each in answer["estimates"]}

    own = [row["payoff"] for row in rows if row["arm"] == "2"]
    answer, found = estimates(arm=2)
    assert list(found) == ["ips", "snips", "doubly_robust"]
    assert found["snips"]["value"] == pytest.approx(np.mean(own))
    assert all(each["interval"][0] < 7 < each["interval"][1] for each in found.values())
    assert (answer["effective_sample_size"], answer["warnings"]) == (pytest.approx(len(own)), [])

    answer, found = estimates(policy=UNIFORM, last=100)
    assert found["ips"]["value"] == pytest.approx(np.mean([row["payoff"] for row in rows[-100:]]))
    assert estimates(policy={"name": "auto"})[1]["doubly_robust"]["value"] == pytest.approx(5, abs=0.2)
    assert results(server, name) == before


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ({}, "invalid_input", "either `arm` or `policy`"),
        ({"arm": "a", "policy": UNIFORM}, "invalid_input", "either `arm` or `policy`"),
        ({"arm": "a", "last": 0}, "invalid_input", "last: must be at least 1"),
        ({"policy": {"name": "opttinf", "loss_scale": 1}}, "invalid_input", "payoff_ceiling"),
        ({"arm": "a"}, "no_probabilities", "`probability` column"),
    ],
)
def test_evaluate_refuses_with_the_reason(sqlite_server, body, code, cause):
    name = sqlite_server.create(policy=UNIFORM, arms=["a", "b"])
    import_rows(sqlite_server, name, [{"arm": "a", "payoff": 1}])
    answer = sqlite_server.http.post(f"/experiments/{name}/evaluate", json=body)
    assert (answer.status_code, answer.json()["code"]) == (422, code)
    assert cause in answer.json()["detail"]


def test_evaluate_names_the_observation_that_a_policy_cannot_take(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM, arms=["a", "b"])
    play(sqlite_server, name, 2, lambda arm: 1)
    play(sqlite_server, name, 1, lambda arm: 1, arms=["a", "stranger"])
    policy = {"name": "oful", "noise_scale": 1, "arm_bound": 1, "theta_bound": 1}
    answer = sqlite_server.http.post(f"/experiments/{name}/evaluate", json={"policy": policy})
    assert answer.status_code == 422 and "observation 3" in answer.json()["detail"]


def test_selects_are_answered_throughout_an_evaluation(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM, arms=["a", "b"])
    import_rows(sqlite_server, name, uniform_rows(5000, a=0, b=1))
    answers, selects = [], 0
    evaluating = threading.Thread(
        target=lambda: answers.append(
            sqlite_server.post(f"/experiments/{name}/evaluate", policy={"name": "auto"})
        )
    )
    evaluating.start()
    while evaluating.is_alive():
        sqlite_server.post("/select", experiment=name)
        selects += 1
    assert answers[0]["observations"] == 5000
    # More than would fit between its five pages.
    assert selects > 15
