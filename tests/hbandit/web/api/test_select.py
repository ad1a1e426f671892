from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import Server

FIVE = list("abcde")


def select_many(server, times, **request):
    return server.post("/select/batch", requests=[request] * times)["results"]


def teach(server, name, payoffs, rounds=30, **request):
    for _ in range(rounds):
        feedback = [
            {"experiment": name, "decision_id": each["decision_id"], "payoff": payoffs[each["arm"]]}
            for each in select_many(server, 10, experiment=name, **request)
        ]
        assert server.post("/feedback/batch", requests=feedback)["results"] == [{"status": "recorded"}] * 10


def test_the_answer_has_the_contracts_shape(server):
    name = server.create(policy={"name": "uniform"})
    answer = server.post("/select", experiment=name, arms=[1, {"id": 2}], decision_id=1842, explain=True)
    assert answer["arm"] in ("1", "2")
    assert answer == {
        "decision_id": "1842",
        "arm": answer["arm"],
        "probability": 0.5,
        "choices": [{"arm": answer["arm"], "probability": 0.5}],
        "probabilities": {"1": 0.5, "2": 0.5},
    }


def test_a_retry_returns_the_stored_choices_whatever_has_changed_since(server):
    name = server.create(arms=FIVE)
    request = {"experiment": name, "decision_id": "d", "count": 3, "explain": True}
    first = server.post("/select", **request, context={"x": 1, "y": "z"})
    teach(server, name, dict(zip(FIVE, range(5), strict=True)), rounds=3)
    server.http.patch(f"/experiments/{name}", json={"arms": ["only"]})
    assert server.post("/select", **request, context={"y": "z", "x": 1.0}) == first
    assert server.get(f"/experiments/{name}")["counts"]["decisions"] == 31


@pytest.mark.parametrize("change", [{"arms": ["a", "c"]}, {"context": {"x": 2}}, {"count": 2}])
def test_a_decision_id_cannot_be_used_for_another_request(server, change):
    request = {"experiment": server.create(), "decision_id": "d", "arms": ["a", "b"], "context": {"x": 1}}
    server.post("/select", **request)
    refused = server.http.post("/select", json=request | change)
    assert (refused.status_code, refused.json()["code"]) == (409, "decision_conflict")


def test_simultaneous_requests_for_one_decision_id_get_one_answer(server):
    name = server.create(policy={"name": "uniform"}, arms=list(range(50)))
    with ThreadPoolExecutor(20) as pool:
        answers = list(
            pool.map(lambda _: server.post("/select", experiment=name, decision_id="d"), range(20))
        )
    answers += select_many(server, 5, experiment=name, decision_id="d")
    assert all(answer == answers[0] for answer in answers)
    assert server.get(f"/experiments/{name}")["counts"]["decisions"] == 1


def test_three_choices_of_five_agree_with_the_log_and_the_probabilities(server):
    name = server.create(arms=FIVE)
    teach(server, name, dict(zip(FIVE, range(5), strict=True)), rounds=2)
    for answer in select_many(server, 20, experiment=name, count=3, explain=True):
        assert len({choice["arm"] for choice in answer["choices"]}) == 3
        assert answer["probability"] == answer["probabilities"][answer["arm"]]
        assert answer["choices"][0] == {"arm": answer["arm"], "probability": answer["probability"]}
        logged = server.get(f"/experiments/{name}/decisions/{answer['decision_id']}")["choices"]
        assert [{"arm": each["arm"], "probability": each["probability"]} for each in logged] == answer[
            "choices"
        ]


def test_an_arm_that_is_not_offered_is_never_chosen_and_is_remembered(server):
    name, payoffs = server.create(seed=1), {"a": 1, "b": 2, "c": 5}
    teach(server, name, payoffs, arms=["a", "b", "c"])
    del payoffs["c"]
    teach(server, name, payoffs, rounds=100, arms=["a", "b"])
    assert (
        server.post("/select", experiment=name, arms=["a", "b", "c"], explain=True)["probabilities"]["c"]
        > 0.8
    )


def test_returned_probabilities_match_the_frequencies_of_choices(server):
    name = server.create(arms=["a", "b", "c"], seed=2)
    for number, (arm, payoff) in enumerate(zip("abcabcabc", [1, 0, 0, 0, 3, 1, 2, 2, 1], strict=True)):
        server.post("/select", experiment=name, arms=[arm], decision_id=f"t{number}")
        server.post("/feedback", experiment=name, decision_id=f"t{number}", payoff=payoff)
    requests = [{"experiment": name, "decision_id": number, "explain": True} for number in range(1000)]
    answers = server.post("/select/batch", requests=requests)["results"]
    chosen = Counter(answer["arm"] for answer in answers)
    for arm in "abc":
        expected = sum(answer["probabilities"][arm] for answer in answers)
        assert abs(chosen[arm] - expected) < 4 * max(expected * (1 - expected / 1000), 1) ** 0.5


def test_probabilities_are_the_same_after_a_restart(database_url):
    with Server(database_url) as server:
        names = [server.create(arms=["a", "b"], seed=3) for _ in range(2)]
        for name in names:
            for number in range(12):
                server.post("/select", experiment=name, decision_id=number)
                server.post("/feedback", experiment=name, decision_id=number, payoff=number % 5)
        before = server.post("/select", experiment=names[0], decision_id="next", explain=True)
        server.restart()
        assert server.post("/select", experiment=names[1], decision_id="next", explain=True) == before


def test_a_bare_id_inherits_the_experiments_features(server):
    arms = [{"id": "a", "features": [1, 0]}, {"id": "b", "features": [0, 1]}]
    name = server.create(arms=arms)
    server.post("/select", experiment=name, arms=["b", {"id": "c", "features": [1, 1]}], decision_id="x/y")
    offered = server.get(f"/experiments/{name}/decisions/x%2Fy")["offered"]
    assert offered == [arms[1], {"id": "c", "features": [1, 1]}]


def test_a_failed_item_does_not_fail_its_batch(server):
    good = {"experiment": server.create(arms=["a"])}
    requests = [good, {"experiment": "absent"}, 7, good | {"count": 0}, good | {"colour": 1}, good]
    results = server.post("/select/batch", requests=requests)["results"]
    assert [each.get("arm") or each["error"]["status"] for each in results] == ["a", 404, 422, 422, 422, "a"]
    assert results[2]["error"]["detail"] == "body: must be an object"
    assert server.post("/select/batch", requests=[]) == {"results": []}


def test_a_count_above_the_number_of_arms_returns_them_all(server):
    choices = server.post("/select", experiment=server.create(arms=["a", "b"]), count=5)["choices"]
    assert sorted(choice["arm"] for choice in choices) == ["a", "b"]


def test_ten_thousand_arms_are_ordinary(server):
    name = server.create()
    decision = server.post("/select", experiment=name, arms=list(range(10_000)), count=3)
    server.post(
        "/feedback", experiment=name, decision_id=decision["decision_id"], arm=decision["arm"], payoff=1
    )
    assert server.get(f"/experiments/{name}/state")["observations"] == 1


def test_the_decisions_of_one_batch_share_their_time(server):
    name = server.create(arms=["a"])
    server.post("/select/batch", requests=[{"experiment": name}] * 1000)
    own = f"experiment_id = (SELECT id FROM experiments WHERE name = '{name}')"
    assert server.sql(f"SELECT count(DISTINCT decided_at) FROM decisions WHERE {own}") == [(1,)]
