from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import Server, eventually

DAY = 86_400


class Experiment:
    """An experiment on arms a and b, with the given rules for feedback."""

    def __init__(self, server, stated=True, **rules):
        self.server = server
        self.name = server.create(stated, arms=["a", "b"], feedback=rules)

    def select(self, decision_id, **fields):
        return self.server.post("/select", experiment=self.name, decision_id=decision_id, **fields)

    def send(self, path, decision_id, **fields):
        """The status of a receipt, or the code of a problem."""
        body = {"experiment": self.name, "decision_id": decision_id, **fields}
        answer = self.server.http.post(path, json=body).json()
        return answer.get("code", answer["status"])

    def feedback(self, decision_id, payoff, **fields):
        return self.send("/feedback", decision_id, payoff=payoff, **fields)

    def decision(self, decision_id):
        return self.server.get(f"/experiments/{self.name}/decisions/{decision_id}")

    def outcomes(self, decision_id):
        return [(choice["status"], choice["payoff"]) for choice in self.decision(decision_id)["choices"]]

    def learned(self):
        return self.server.get(f"/experiments/{self.name}/state")["observations"]

    def pass_time(self, seconds):
        """Ages the stored decisions, since the database's clock cannot be moved."""
        self.server.sql(
            f"UPDATE decisions SET decided_at = decided_at - {seconds}, closes_at = closes_at - {seconds} "
            f"WHERE experiment_id = (SELECT id FROM experiments WHERE name = '{self.name}')"
        )

    def close(self, decision_id):
        self.pass_time(2 * DAY)
        eventually(lambda: self.decision(decision_id)["closed"])


def test_first_feedback_is_learned_at_once_in_any_order_and_only_once(server):
    experiment = Experiment(server)
    experiment.select("one"), experiment.select("two")
    assert [experiment.feedback("two", 1e30), experiment.feedback("one", -2.5)] == ["recorded"] * 2
    assert experiment.learned() == 2
    assert experiment.feedback("one", -2.5) == "duplicate"
    assert experiment.feedback("one", 3) == "payoff_conflict"
    assert experiment.feedback("three", 3) == "unknown_decision"
    assert (experiment.learned(), experiment.outcomes("one")) == (2, [("observed", -2.5)])


def test_after_the_window_a_retry_is_a_duplicate_and_new_feedback_is_late(server):
    experiment = Experiment(server)
    experiment.select("answered"), experiment.select("unanswered")
    experiment.feedback("answered", 1)
    experiment.close("unanswered")
    assert experiment.feedback("answered", 1) == "duplicate"
    assert experiment.feedback("unanswered", 7) == "late"
    assert [(each["payoff"], each["status"]) for each in experiment.decision("unanswered")["feedback"]] == [
        (7, "late")
    ]
    assert (experiment.learned(), experiment.outcomes("unanswered")) == (1, [("expired", None)])


def test_with_a_default_every_choice_is_learned_when_its_window_closes(server):
    experiment = Experiment(server, default_payoff=0)
    second = experiment.select("d", count=2)["choices"][1]["arm"]
    assert experiment.feedback("d", 9) == experiment.feedback("d", 9, arm="other") == "invalid_input"
    assert experiment.feedback("d", 9, arm=second) == "recorded"
    assert experiment.learned() == 0
    experiment.close("d")
    assert (experiment.learned(), experiment.outcomes("d")) == (2, [("defaulted", 0), ("observed", 9)])
    assert experiment.feedback("d", 9, arm=second) == "duplicate"


def test_a_real_window_closes_by_itself(server):
    experiment = Experiment(server, default_payoff=-1, window_seconds=1)
    experiment.select("d")
    eventually(experiment.learned)
    assert experiment.feedback("d", 5) == "late"
    assert experiment.outcomes("d") == [("defaulted", -1)]


def test_a_part_retried_by_twenty_clients_is_added_once(server):
    experiment = Experiment(server, aggregate="sum")
    experiment.select("d")
    assert experiment.feedback("d", 10) == "invalid_input"
    experiment.feedback("d", 10, feedback_id="basket")
    with ThreadPoolExecutor(20) as pool:
        statuses = sorted(pool.map(lambda _: experiment.feedback("d", 25, feedback_id="extra"), range(20)))
    assert statuses == ["duplicate"] * 19 + ["recorded"]
    assert experiment.feedback("d", 26, feedback_id="extra") == "payoff_conflict"
    experiment.feedback("d", -5, feedback_id="refund")
    experiment.close("d")
    assert (experiment.learned(), experiment.outcomes("d")) == (1, [("observed", 30)])


def test_a_sum_is_exact_and_bounded(server):
    experiment = Experiment(server, aggregate="sum")
    experiment.select("d")
    statuses = [
        experiment.feedback("d", part, feedback_id=at) for at, part in enumerate([1e30, 3, 1e30, -1e30])
    ]
    assert statuses == ["recorded", "recorded", "invalid_input", "recorded"]
    experiment.close("d")
    assert experiment.outcomes("d") == [("observed", 3)]


@pytest.mark.parametrize("rules", [{}, {"default_payoff": 0}])
def test_a_deferred_decision_is_learned_only_if_activated_in_its_window(server, rules):
    experiment = Experiment(server, **rules)
    for decision_id in ("shown", "hidden"):
        experiment.select(decision_id, defer=True)
        assert experiment.feedback(decision_id, 4) == "recorded"
    assert experiment.learned() == 0
    assert [experiment.send("/activate", "shown") for _ in range(2)] == ["recorded", "duplicate"]
    experiment.close("hidden")
    assert experiment.send("/activate", "hidden") == "late"
    assert experiment.outcomes("shown") + experiment.outcomes("hidden") == [
        ("observed", 4),
        ("inactive", None),
    ]
    assert experiment.learned() == 1


def test_a_batch_answers_each_item_in_order(server):
    one, other = Experiment(server), Experiment(server)
    one.select("d"), other.select("d")
    items = [(one.name, 1), ("absent", 1), (other.name, "1"), (other.name, 2), (one.name, 1), (one.name, 3)]
    requests = [{"experiment": name, "decision_id": "d", "payoff": payoff} for name, payoff in items]
    results = server.post("/feedback/batch", requests=requests)["results"]
    statuses = [each.get("error", each)["status"] for each in results]
    assert statuses == ["recorded", 404, 422, "recorded", "duplicate", 409]


def test_long_windows_defaults_and_sums_outlive_a_restart(database_url):
    with Server(database_url) as server:
        first = Experiment(server, window_seconds=30 * DAY)
        summed = Experiment(server, aggregate="sum", default_payoff=0)
        first.select("day-29"), first.select("day-31"), summed.select("bought"), summed.select("ignored")
        summed.feedback("bought", 10, feedback_id="one")
        server.kill()
        first.pass_time(29 * DAY)
        server.start()
        assert (first.feedback("day-29", 1), first.learned()) == ("recorded", 1)
        first.pass_time(2 * DAY)
        assert (first.feedback("day-31", 1), first.learned()) == ("late", 1)
        summed.feedback("bought", 5, feedback_id="two")
        summed.close("ignored")
        assert summed.outcomes("bought") + summed.outcomes("ignored") == [("observed", 15), ("defaulted", 0)]
