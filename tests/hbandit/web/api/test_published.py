"""The published policies over HTTP, with their bounds left out, given or suggested."""

import numpy as np
import pytest

BOUNDS = {"moment_order": 2, "moment_bound": 1, "horizon": 2800, "theta_bound": 1}


def play(server, name, payoff_of, rounds=200):
    for _ in range(rounds // 20):
        decisions = server.post("/select/batch", requests=[{"experiment": name}] * 20)["results"]
        reports = [
            {"experiment": name, "decision_id": each["decision_id"], "payoff": payoff_of(each["arm"])}
            for each in decisions
        ]
        server.post("/feedback/batch", requests=reports)


@pytest.mark.parametrize(
    ("policy", "shown"),
    [("menu", "group_estimates"), ("tofu", "history"), ("htinf", "skipped"), ("opttinf", "skipped")],
)
def test_a_name_is_enough(sqlite_server, policy, shown):
    name = sqlite_server.create(policy={"name": policy}, goal="minimize", arms=["near", "far"])
    rng = np.random.default_rng(0)
    play(sqlite_server, name, lambda arm: rng.gamma(9, 1 if arm == "near" else 10), 400)
    state = sqlite_server.get(f"/experiments/{name}/state")["state"]
    assert state["estimated"] and state[shown]
    odds = sqlite_server.post("/select", experiment=name, explain=True)["probabilities"]
    assert odds["near"] > odds["far"]
    assert f"What {policy} has learned" in sqlite_server.http.get("/", params={"experiment": name}).text


def test_with_its_bounds_a_policy_has_the_published_defaults(sqlite_server):
    for bounds, ridge in ((BOUNDS, 1), ({"horizon": 2800}, None)):
        name = sqlite_server.create(stated=False, policy={"name": "tofu", **bounds}, arms=["a", "b"])
        shown = sqlite_server.get(f"/experiments/{name}")["policy"]
        assert shown["ridge"] == ridge
        again = sqlite_server.http.post(
            "/experiments", json={"name": name, "policy": shown, "arms": ["a", "b"]}
        )
        assert again.status_code == 200


@pytest.mark.parametrize(("goal", "policies"), [("maximize", 2), ("minimize", 3)])
def test_suggested_parameters_are_complete_and_accepted_as_they_stand(sqlite_server, goal, policies):
    rng, arms = (
        np.random.default_rng(0),
        [{"id": "a", "features": [0.1, 0]}, {"id": "b", "features": [0, 0.1]}],
    )
    name = sqlite_server.create(policy={"name": "uniform"}, goal=goal, arms=arms)
    play(sqlite_server, name, lambda arm: rng.lognormal(3, 0.6), 300)
    suggested = sqlite_server.get(f"/experiments/{name}/results")["suggested_parameters"]
    assert list(suggested) == ["menu", "tofu", "htinf"][:policies]
    # Each arm's mean is about 24, so θ is about (240, 240).
    assert 340 < suggested["tofu"]["theta_bound"] < 680
    for policy, parameters in suggested.items():
        made = sqlite_server.create(policy={"name": policy, **parameters}, goal=goal, arms=arms)
        assert sqlite_server.get(f"/experiments/{made}/state")["state"]["estimated"] == {}


@pytest.mark.parametrize(("bounds", "exploring"), [(BOUNDS, True), ({}, False)])
def test_results_say_when_a_policy_is_mostly_exploring(sqlite_server, bounds, exploring):
    name = sqlite_server.create(policy={"name": "tofu", **bounds}, arms=["a", "b"])
    rng = np.random.default_rng(0)
    play(sqlite_server, name, lambda arm: rng.normal(0.5 * (arm == "b"), 0.1))
    warnings = sqlite_server.get(f"/experiments/{name}/results")["warnings"]
    assert ("mostly_exploring" in [each["code"] for each in warnings]) == exploring
