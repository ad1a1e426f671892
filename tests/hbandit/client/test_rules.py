from collections import Counter

import pytest

from hbandit import Client

COSTS = {"none": 0, "ten-off": 10}
FILMS = {f"{brand}{number}": {"brand": brand} for brand in "xyz" for number in range(3)}


@pytest.fixture
def client(sqlite_server):
    with Client(sqlite_server.url) as client:
        yield client


@pytest.mark.parametrize("policy", ["auto", "uniform"])
def test_a_callers_process_keeps_pins_and_rules_as_the_service_does(client, policy):
    name, rules = (
        f"ruled-{policy}",
        [{"feature": "brand", "per_decision": 1}, {"arm": "x0", "max_share": 0.1}],
    )
    client.create_experiment(name, policy=policy, arms=FILMS, local=True)
    assert client.update_experiment(name, rules=rules)["rules"] == rules
    with client.local(name) as local:
        made = [local.select(count=3, pins={2: "z1"}) for _ in range(300)]
        crowded = local.select(count=4)
    made.append(client.select(name, count=3, pins={2: "z1"}))
    assert crowded.broke == client.select(name, count=4).broke == (0,)
    for decision in made:
        assert sorted(arm[0] for arm in decision.arms) == list("xyz") and decision.arms[2] == "z1"
    assert Counter(arm for decision in made for arm in decision.arms)["x0"] <= 36
    assert client.get_decision(name, made[0].decision_id)["pins"] == {"2": "z1"}
    diversity, share = client.results(name)["rules"]
    assert not diversity["holds"] and 0.05 < share["value"] < 0.12


def test_a_callers_process_keeps_a_mean(client):
    rules = [{"metric": "discount", "max_mean": 3}]
    client.create_experiment("ruled-mean", arms=list(COSTS), local=True, rules=rules)
    costs = []
    with client.local("ruled-mean", refresh_seconds=0.05) as local:
        while len(costs) < 600 or client.results("ruled-mean")["rules"][0]["value"] > 3.1:
            assert len(costs) < 20_000
            for turn in range(20):
                decision = local.select()
                costs.append(cost := COSTS[decision.arm])
                local.feedback(decision.decision_id, 20 + 2 * cost + turn % 3, metrics={"discount": cost})
            local.flush()
    assert 2 < sum(costs) / len(costs) < 3.3
