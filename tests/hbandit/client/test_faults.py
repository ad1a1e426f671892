import json

import pytest

from hbandit import NotFound, Unavailable
from tests.support.postgres import free_port
from tests.support.server import eventually

PROBLEM = {"status": 503, "code": "overloaded", "detail": "retry shortly"}
BUSY = (503, json.dumps(PROBLEM).encode())


@pytest.fixture
def client(connect, proxy):
    return connect(proxy.url, timeout=60, retries=2)


@pytest.fixture
def create(sqlite_server):
    return lambda **rules: sqlite_server.create(policy={"name": "uniform"}, arms=["a", "b"], feedback=rules)


def test_a_lost_answer_makes_no_second_decision_and_no_second_payoff(client, proxy, create):
    name = create(aggregate="sum")
    proxy.faults = ["drop", None, "drop"]
    decision = client.select(name)
    assert client.feedback(name, decision.decision_id, 25) == "duplicate"
    assert client.feedback(name, decision.decision_id, 25) == "recorded"
    assert client.get_experiment(name)["counts"]["decisions"] == 1
    assert [each["payoff"] for each in client.get_decision(name, decision.decision_id)["feedback"]] == [
        25,
        25,
    ]


def test_retry_after_is_honoured(client, proxy, create):
    proxy.faults = [(*BUSY, [("Retry-After", 1)])]
    client.select(create())
    (_, first, sent_at), (_, second, repeated_at) = proxy.seen
    assert first == second
    assert repeated_at - sent_at >= 1


def test_no_retry_is_waited_for_past_the_timeout(client, proxy, create):
    proxy.faults = [(*BUSY, [("Retry-After", 3600)])]
    with pytest.raises(Unavailable) as raised:
        client.select(create())
    assert (raised.value.code, raised.value.retry_after, len(proxy.seen)) == ("overloaded", 3600, 1)


def test_retries_end(client, proxy, create):
    proxy.faults = [(502, b"<html>Bad gateway</html>"), (200, b"<html>Log in</html>"), BUSY, BUSY]
    with pytest.raises(Unavailable, match="retry shortly"):
        client.select(create())
    assert len(proxy.seen) == 3


def test_a_refusal_is_not_retried(client, proxy):
    with pytest.raises(NotFound):
        client.select("absent")
    assert len(proxy.seen) == 1


def test_a_delete_that_may_have_arrived_is_not_repeated(client, proxy, create):
    proxy.faults = ["drop"]
    with pytest.raises(Unavailable):
        client.delete_experiment(create())
    assert len(proxy.seen) == 1


def test_unavailable_items_of_a_batch_are_retried(client, proxy, create):
    failed = (200, json.dumps({"results": [{"error": PROBLEM}]}).encode())
    requests = [{"experiment": create()}]
    proxy.faults = [failed]
    assert client.select_batch(requests)[0].arm in "ab"
    proxy.faults = [failed] * 3
    assert isinstance(client.select_batch(requests)[0], Unavailable)


def test_a_long_batch_that_fails_halfway_returns_what_was_committed(client, proxy, create):
    proxy.faults = [None, BUSY, BUSY, BUSY]
    results = client.select_batch([{"experiment": create()}] * 1002)
    assert [isinstance(each, Unavailable) for each in results] == [False] * 1000 + [True] * 2


def test_a_service_that_is_down_gives_the_fallback(connect):
    client = connect(f"http://127.0.0.1:{free_port()}", retries=1)
    decision = client.select("shop", count=2, fallback=["x", 7])
    assert (decision.is_fallback, decision.decision_id, decision.arms) == (True, None, ["x", "7"])
    assert decision.error.code == "unreachable"
    assert client.select("shop", fallback="none").arms == ["none"]
    assert client.feedback("shop", decision.decision_id, 10) == client.activate("shop", None) == "skipped"
    assert not client.is_ready()
    with pytest.raises(Unavailable):
        client.select("shop")


def test_a_decision_that_was_too_slow_to_be_shown_is_never_learned(client, proxy, create, sqlite_server):
    name = create(window_seconds=1, default_payoff=0)
    proxy.faults = ["hang"]
    slow = client.select(name, decision_id="slow", fallback="x", timeout=0.3)
    assert (slow.arm, slow.error.code) == ("x", "timeout")

    def closed():
        return sqlite_server.http.get(f"/experiments/{name}/decisions/slow").json().get("closed")

    eventually(closed)
    assert client.get_experiment(name)["counts"] == {"decisions": 1, "observations": 0}


def test_a_decision_in_hand_is_learned_and_outlives_a_failed_activation(client, proxy, create):
    name = create()
    for faults in ([], [None, BUSY, BUSY]):
        proxy.faults = faults
        decision = client.select(name, fallback="x", timeout=60)
        assert decision.arm in "ab"
        client.feedback(name, decision.decision_id, 1)
        assert client.state(name)["observations"] == 1
