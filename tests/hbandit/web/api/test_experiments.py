import uuid

import pytest

from hbalgo import POLICIES
from hbalgo.scenarios import create_scenario

HTINF = {"name": "htinf", "moment_order": 1.5, "moment_bound": 4, "payoff_ceiling": 1}


def play(server, name, payoff=1.0):
    decision = server.post("/select", experiment=name)
    server.post("/feedback", experiment=name, decision_id=decision["decision_id"], payoff=payoff)
    return decision


def test_only_the_name_is_required_and_defaults_are_filled_in(server):
    name = server.create(stated=False)
    experiment = server.get(f"/experiments/{name}")
    assert experiment["policy"]["name"] == "auto"
    assert {key: value for key, value in experiment.items() if key not in ("policy", "created_at")} == {
        "name": name,
        "goal": "maximize",
        "arms": None,
        "dimension": None,
        "feedback": {
            "window_seconds": 86400,
            "default_payoff": "auto",
            "aggregate": "auto",
            "revise_seconds": 30 * 86400,
        },
        "control": None,
        "metric_goals": {},
        "sticky_seconds": 0,
        "local": False,
        "rules": [],
        "seed": None,
        "status": "running",
        "counts": {"decisions": 0, "observations": 0},
        "rebuilding": False,
        "corrected_through": None,
    }


def test_the_same_body_again_is_a_200_and_another_a_409(server):
    name = server.create(stated=False, arms=["a", 7])
    again = server.http.post("/experiments", json={"name": name, "arms": ["a", "7"], "goal": "maximize"})
    assert (again.status_code, again.json()["arms"]) == (200, ["a", "7"])
    other = server.http.post("/experiments", json={"name": name, "arms": ["a", "7"], "goal": "minimize"})
    assert (other.status_code, other.json()["code"]) == (409, "experiment_exists")
    assert "goal" in other.json()["detail"]


def test_a_start_up_script_may_repeat_its_create_after_a_change(server):
    name = server.create(stated=False, arms=["a"])
    server.http.patch(f"/experiments/{name}", json={"arms": ["b"]})
    assert server.post("/experiments", name=name, arms=["a"])["arms"] == ["b"]


def test_pages_list_every_experiment_once(server):
    prefix = f"zz{uuid.uuid4().hex}"
    names = [server.create(name=f"{prefix}-{number}") for number in range(5)]
    first = server.get(f"/experiments?limit=3&after={prefix}")
    second = server.get(f"/experiments?limit=2&after={first['next']}")
    assert [each["name"] for each in first["experiments"] + second["experiments"]] == names
    assert server.get("/experiments?after=zzzz") == {"experiments": [], "next": None}


def test_changed_arms_and_window_apply_to_the_next_select(server):
    name = server.create(arms=["a"])
    before = server.post("/select", experiment=name)
    changes = {"arms": ["b"], "feedback": {"window_seconds": 60}}
    changed = server.http.patch(f"/experiments/{name}", json=changes).json()
    assert (changed["arms"], changed["feedback"]["window_seconds"]) == (["b"], 60)
    after = server.post("/select", experiment=name)
    assert (before["arm"], after["arm"]) == ("a", "b")
    old, new = (
        server.get(f"/experiments/{name}/decisions/{each['decision_id']}") for each in (before, after)
    )
    assert new["closes_at"] < old["closes_at"]


def test_a_frozen_experiment_records_and_learns_the_backlog_on_resuming(server):
    name = server.create(policy=HTINF, arms=["a", "b"])
    play(server, name, 0.9)
    assert server.http.patch(f"/experiments/{name}", json={"status": "frozen"}).json()["status"] == "frozen"
    frozen = server.get(f"/experiments/{name}/state")
    for _ in range(3):
        play(server, name, 0.9)
    assert server.get(f"/experiments/{name}/state") == frozen
    assert server.get(f"/experiments/{name}")["counts"] == {"decisions": 4, "observations": 4}
    server.http.patch(f"/experiments/{name}", json={"status": "running"})
    assert server.get(f"/experiments/{name}/state")["observations"] == 4


def test_a_deleted_name_starts_from_nothing(server):
    name = server.create(arms=["a", "b"])
    old = play(server, name)
    assert server.http.delete(f"/experiments/{name}").status_code == 204
    assert server.http.delete(f"/experiments/{name}").status_code == 404
    assert server.http.post("/select", json={"experiment": name}).status_code == 404
    server.create(name=name, arms=["c"])
    assert server.get(f"/experiments/{name}/state")["observations"] == 0
    assert server.post("/select", experiment=name, decision_id=old["decision_id"])["arm"] == "c"


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_is_served(server, policy):
    parameters = POLICIES[policy].suggest(create_scenario("S3", 0).facts())
    name = server.create(policy={"name": policy, **parameters}, arms=["a", "b", "c"])
    for payoff in (0.5, 1e30, -1e30, 0):
        play(server, name, payoff)
    state = server.get(f"/experiments/{name}/state")
    assert state["observations"] == 4
    assert state["policy"].items() >= {"name": policy, **parameters}.items()
