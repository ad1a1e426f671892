"""A policy that raises affects its own experiment only, and says so."""

import pytest

from tests.hbandit.web.api.test_operation import metric
from tests.support.server import Server, serving_with
from tests.support.traffic import rebuilt

FRAGILE = serving_with("""
from hbalgo import POLICIES
auto = POLICIES["auto"]
update, probabilities = auto.update, auto.probabilities
def fragile_update(self, observation):
    update(self, observation)
    assert observation.payoff != 13
def fragile_probabilities(self, offer, rng):
    assert "raise" not in offer.context
    return probabilities(self, offer, rng) * (float("nan") if "nan" in offer.context else 1)
auto.update, auto.probabilities = fragile_update, fragile_probabilities
""")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('fragile')}/hbandit.db", command=FRAGILE) as running:
        yield running


def play(server, name, *payoffs):
    for payoff in payoffs:
        server.post("/select", experiment=name, arms=["a"], decision_id=payoff)
        assert server.post("/feedback", experiment=name, decision_id=payoff, payoff=payoff) == {
            "status": "recorded"
        }
    return server.get(f"/experiments/{name}/state")


def warnings(server, name):
    return [each["code"] for each in server.get(f"/experiments/{name}/results")["warnings"]]


def test_it_serves_its_last_good_state_until_the_observation_is_voided(server):
    broken, sound = server.create(), server.create()
    last_good = play(server, sound, 1, 2)
    assert play(server, broken, 1, 2, 13, 4) == last_good
    assert "policy_failed" in warnings(server, broken)
    assert "policy_failed" not in warnings(server, sound)
    assert metric(server.http.get("/metrics").text, "hbandit_policy_faults_total", step="update") == 1
    batch = server.post(
        "/select/batch", requests=[{"experiment": name, "arms": ["a"]} for name in (broken, sound)]
    )
    assert [each["arm"] for each in batch["results"]] == ["a", "a"]
    assert server.http.get("/").status_code == 200
    server.restart()
    assert play(server, broken, 5) == last_good

    server.post(f"/experiments/{broken}/corrections", payoffs=[{"decision_id": 13, "payoff": None}])
    rebuilt(server, broken)
    assert play(server, broken) == play(server, sound, 4, 5)
    assert "policy_failed" not in warnings(server, broken)


@pytest.mark.parametrize("fault", ["raise", "nan"])
def test_an_offer_that_it_fails_on_is_decided_uniformly(server, fault):
    name = server.create(arms=["a", "b", "c", "d"])
    assert server.post("/select", experiment=name, context={fault: 1})["probability"] == 0.25
    assert "policy_failed" in warnings(server, name)
