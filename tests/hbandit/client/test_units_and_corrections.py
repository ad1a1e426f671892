from datetime import UTC, datetime

import pytest

from hbandit import InvalidRequest


def test_the_clients_own_ids_do_not_defeat_stickiness(client, sqlite_server):
    name = sqlite_server.create(arms=["a", "b"], sticky_seconds=60, control={"arm": "old", "share": 0})
    prefetched = client.select(name, unit=7, defer=True)
    shown = client.select(name, unit=7, fallback="a", timeout=30)
    assert (shown.decision_id, shown.reused, shown.group) == (prefetched.decision_id, True, "policy")
    assert client.feedback(name, unit=7, payoff=2, metrics={"margin": 1}) == "recorded"
    assert client.feedback_batch([{"experiment": name, "unit": 8, "payoff": 1}]) == ["unattributed"]
    with pytest.raises(InvalidRequest, match="decision_id: is required"):
        client.feedback(name, payoff=1)
    assert client.update_experiment(name, control=False)["control"] is None


def test_corrections(client, sqlite_server):
    name = sqlite_server.create(arms=["a"])
    for number in range(3):
        client.select(name, decision_id=number, unit=number)
    assert client.correct(name, [{"decision_id": 0, "payoff": 5}]) == {"corrected": 1}
    assert client.erase(name, 1) == {"corrected": 1, "relearned": True}
    assert client.preview_void(name, "2020-01-01T00:00", "2100-01-01T00:00", arm="a")["mean"] == 5
    assert client.void(name, "2020-01-01T00:00", datetime(2100, 1, 1, tzinfo=UTC)) == {"corrected": 2}
    changed = client.update_experiment(name, policy="uniform", revise_seconds=60)
    assert (changed["policy"], changed["feedback"]["revise_seconds"]) == ({"name": "uniform"}, 60)
    assert [each["kind"] for each in client.changes(name)] == ["patch", *["correction"] * 3]
