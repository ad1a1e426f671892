import numpy as np
import pytest

from hbandit import Client
from tests.hbandit.web.api.test_corrections import Shop
from tests.hbandit.web.api.test_feedback import DAY
from tests.support.results import import_rows
from tests.support.traffic import rebuilt

RETURNS = {"A": 0.02, "B": -0.01, "C": 0.0}


class Book(Shop):
    def __init__(self, server, feedback=None, **parameters):
        self.server = server
        self.name = server.create(
            arms=list("ABC"), policy={"name": "portfolio", **parameters}, feedback=feedback or {}
        )

    def allocate(self, decision_id, **fields):
        return self.server.post("/allocate", experiment=self.name, decision_id=decision_id, **fields)[
            "weights"
        ]

    def report(self, decision_id, **fields):
        return self.send("/feedback", decision_id, **fields)

    def refusal(self, path, **fields):
        answer = self.server.http.post(path, json={"experiment": self.name, **fields})
        assert answer.status_code == 422
        return answer.json()["detail"]

    def results(self):
        rebuilt(self.server, self.name)
        return self.server.get(f"{self.path}/results")["allocation"]


def test_weights_respect_the_cap_and_a_retry_gets_the_same(server):
    book = Book(server, max_weight=0.4)
    weights = book.allocate("d", holdings={"A": 0.7, "gone": 0.2})
    assert (set(weights), sum(weights.values())) == (set("ABC"), pytest.approx(1))
    assert max(weights.values()) <= 0.4
    assert [book.report("d", payoffs=RETURNS) for _ in range(2)] == ["recorded", "duplicate"]
    assert book.report("d", payoffs={"A": 0.02, "B": -0.01}) == "payoff_conflict"
    assert book.allocate("d", holdings={"gone": 0.2, "A": 0.7}) == weights
    assert book.send("/allocate", "d") == "decision_conflict"
    assert book.decision("d")["allocation"] == {
        "weights": weights,
        "holdings": {"A": 0.7, "gone": 0.2},
        "payoffs": RETURNS,
    }


def test_what_cannot_be_done_is_refused_with_the_cause(server):
    book = Book(server, max_weight=0.4)
    book.allocate("d")
    assert "2 arms at 0.4" in book.refusal("/allocate", arms=["A", "B"])
    assert "negative" in book.refusal("/allocate", holdings={"A": -0.1})
    assert "'Z' is not among" in book.refusal("/feedback", decision_id="d", payoffs={"Z": 0.1})
    assert "not both" in book.refusal("/feedback", decision_id="d", payoffs=RETURNS, payoff=0)
    assert "/allocate" in book.refusal("/select")
    shop = Shop(server)
    shop.select("d")
    assert "/select" in book.refusal("/allocate", experiment=shop.name)
    assert "payoffs: is for allocations" in book.refusal(
        "/feedback", experiment=shop.name, decision_id="d", payoffs={"a": 1}
    )
    for experiment, change in (
        (book, {"policy": {"name": "auto"}}),
        (book, {"control": {}}),
        (shop, {"policy": {"name": "portfolio"}}),
    ):
        assert experiment.patch(**change).status_code == 422
    assert server.http.post(f"{book.path}/evaluate", json={"arm": "A"}).status_code == 422


def test_results_are_net_of_the_cost_that_each_period_had(server):
    book = Book(server, cost=0.001)
    weights = book.allocate("d")
    book.report("d", payoffs=RETURNS)
    gross = sum(weights[arm] * RETURNS[arm] for arm in RETURNS)
    assert (book.results()["periods"], book.results()["turnover"]) == (1, pytest.approx(1))
    assert book.results()["mean"] == pytest.approx(gross - 0.001)
    book.patch(policy={"name": "portfolio", "cost": 0.002}).raise_for_status()
    assert book.results()["mean"] == pytest.approx(gross - 0.001)
    book.allocate("e")
    book.report("e", payoff=gross)
    assert book.results()["mean"] == pytest.approx(gross - 0.0015)


def test_a_mandate_holds_from_the_next_allocation_on(server):
    book = Book(server, bounds={"A": [0.5, 1]}, groups=[{"arms": ["B"], "max": 0.1}], risk="cvar")
    weights = book.allocate("d")
    assert (weights["A"], weights["B"]) == pytest.approx((0.5, 0.1))
    book.patch(policy={"name": "portfolio", "max_turnover": 0.1, "costs": {"B": 0.0}}).raise_for_status()
    assert book.allocate("e", holdings={"A": 1.005})["A"] == pytest.approx(0.95)
    conflicting = [{"arms": [arm], "min": 0.6} for arm in "AB"]
    for mandate, cause in [
        ({"groups": conflicting}, "groups: no weights"),
        ({"bounds": {"A": [0.3]}}, "bounds.A"),
        ({"groups": [{"arms": ["A"], "most": 1}]}, "groups[0].most"),
    ]:
        refused = book.patch(policy={"name": "portfolio", **mandate})
        assert refused.status_code == 422 and cause in refused.json()["detail"]


def test_a_bad_print_is_corrected_by_arm_and_the_export_imports_alike(server):
    book = Book(server)
    for day in range(4):
        book.allocate(f"d{day}", holdings={"A": 0.5})
    (
        book.report("d0", payoffs={**RETURNS, "A": 2.0}),
        book.report("d1", payoffs=RETURNS),
        book.report("d2", payoff=0.5),
    )
    items = [("d0", "A", 0.02), ("d0", "C", None), ("d1", None, None), ("d2", None, 0.005), ("d3", "B", 0.01)]
    payoffs = [{"decision_id": key, "arm": arm, "payoff": payoff} for key, arm, payoff in items]
    assert [book.ask(payoffs=payoffs).json()["corrected"] for _ in range(2)] == [4, 0]
    assert book.decision("d0")["allocation"]["payoffs"] == {"A": 0.02, "B": -0.01}
    assert book.results()["periods"] == 3
    assert book.ask(payoffs=[{"decision_id": "d2", "arm": "A", "payoff": 0}]).status_code == 422
    book.check()


def test_returns_may_come_in_parts_and_late(server):
    book = Book(server, feedback={"aggregate": "sum", "revise_seconds": 30 * DAY})
    book.allocate("d")
    assert book.report("d", payoffs={"A": 0.01}, feedback_id="europe") == "recorded"
    assert book.report("d", payoff=0.01, feedback_id="whole") == "invalid_input"
    book.close("d")
    assert book.report("d", payoffs={"B": 0.02}, feedback_id="america") == "revised"
    assert book.decision("d")["allocation"]["payoffs"] == {"A": 0.01, "B": 0.02}


def test_an_import_keeps_each_periods_costs_and_refuses_what_is_no_return(server):
    book, copy = Book(server, cost=0.003, costs={"A": 0.006}), Book(server, cost=0.5)
    book.allocate("d", holdings={"C": 0.5}, frozen=["C"])
    book.report("d", payoffs=RETURNS)

    def send(rows):
        return server.http.post(f"{copy.path}/import?format=jsonl", content=rows)

    send(server.http.get(f"{book.path}/decisions").content).raise_for_status()
    assert copy.results() == book.results()
    assert "more than everything" in send('{"allocation": {"payoffs": {"A": -3}}}').json()["detail"]


def test_what_cannot_be_a_return_is_refused_wherever_it_is_sent(server):
    book = Book(server, feedback={"aggregate": "auto"})
    book.allocate("d")
    assert "payoffs.A: a return of -3" in book.refusal("/feedback", decision_id="d", payoffs={"A": -3})
    assert "payoff: a return of -1.01" in book.refusal("/feedback", decision_id="d", payoff=-1.01)
    assert book.report("d", payoffs={"A": -0.6}, feedback_id="one") == "recorded"
    assert "-1.2" in book.refusal("/feedback", decision_id="d", payoffs={"A": -0.6}, feedback_id="two")
    for arm in ("A", None):
        refused = book.ask(payoffs=[{"decision_id": "d", "arm": arm, "payoff": -3}])
        assert refused.status_code == 422 and "payoffs[0].payoff: a return" in refused.json()["detail"]
    assert book.decision("d")["allocation"]["payoffs"] == {"A": -0.6}

    silence = {"feedback": {"default_payoff": -2}}
    created = server.http.post("/experiments", json={"name": "x", "policy": {"name": "portfolio"}, **silence})
    for refused in (created, book.patch(**silence)):
        assert refused.status_code == 422 and "feedback.default_payoff" in refused.json()["detail"]
    book.name = server.create(arms=["A", "B"], policy={"name": "portfolio"}, goal="minimize", **silence)
    book.allocate("d")
    assert book.report("d", payoffs={"A": -3}) == "recorded"


def test_returns_that_are_plainly_in_percent_are_refused_and_a_crash_is_not(server):
    book, percent = Book(server), dict(zip("ABCDE", (1.2, -0.8, 0.1, 0.7, -0.3), strict=True))
    for day in "de":
        book.allocate(day, arms=list(percent))
    assert "3 of 5 returns pass" in book.refusal("/feedback", decision_id="d", payoffs=percent)
    real = [{"decision_id": "d", "arm": arm, "payoff": each} for arm, each in percent.items()]
    assert book.ask(payoffs=real).json()["corrected"] == 1
    assert book.report("e", payoffs=dict.fromkeys(percent, -0.7)) == "recorded"


def test_a_holding_that_is_no_longer_offered_takes_a_return_and_a_correction(server):
    book = Book(server)
    assert book.allocate("d", holdings={"A": 0.8, "halted": 0.2}, frozen=["halted"])["halted"] == 0.2
    book.report("d", payoffs={"A": 0, "halted": -1})
    assert book.results()["max_drawdown"] == pytest.approx(0.2)
    book.allocate("e", holdings={"A": 0.5, "delisted": 0.5})
    book.report("e", payoffs={"A": 0, "delisted": -1})
    assert book.results()["max_drawdown"] == pytest.approx(0.6)
    book.ask(payoffs=[{"decision_id": "e", "arm": "delisted", "payoff": -0.5}]).raise_for_status()
    assert book.results()["max_drawdown"] == pytest.approx(0.4)
    assert book.ask(payoffs=[{"decision_id": "e", "arm": "Z", "payoff": 0}]).status_code == 422


def test_a_period_that_was_stored_without_its_cost_keeps_the_one_that_it_had(server):
    book = Book(server, cost=0.001)
    book.allocate(book.name)
    without = "replace(allocation, '\"cost\":0.001,', '')"
    server.sql(f"UPDATE decisions SET allocation = {without} WHERE decision_id = '{book.name}'")
    book.report(book.name, payoff=0.01)
    for cost in (0.002, 0.003):
        book.patch(policy={"name": "portfolio", "cost": cost}).raise_for_status()
        assert book.results()["mean"] == pytest.approx(0.009)


def test_results_have_cvar_and_the_same_figures_for_equal_weights(server):
    book = Book(server, bounds={"A": [1, 1]})
    for day, returns in enumerate([RETURNS, {"A": -0.06, "B": 0.0, "C": 0.03}]):
        book.allocate(day)
        book.report(day, payoffs=returns)
    own = book.results()
    figures = "mean", "cvar", "max_drawdown"
    assert [own[name] for name in figures] == pytest.approx([-0.02, -0.06, 0.06])
    assert [own["equal_weights"][name] for name in figures] == pytest.approx([-0.01 / 3, -0.01, 0.01])


def test_the_comparison_is_withheld_where_a_return_falls_with_its_weight(sqlite_server):
    book, rng = Book(sqlite_server), np.random.default_rng(0)
    weights = [dict(zip("ABC", rng.dirichlet([2, 2, 2]).tolist(), strict=True)) for _ in range(60)]
    periods = [
        {"weights": each, "payoffs": {arm: rng.normal(0.1 - 0.1 * each[arm], 0.005) for arm in each}}
        for each in weights
    ]
    import_rows(sqlite_server, book.name, [{"allocation": period} for period in periods])
    shown = sqlite_server.get(f"{book.path}/results")
    assert "returns_fall_with_weight" in [warning["code"] for warning in shown["warnings"]]
    assert shown["allocation"]["equal_weights"] is shown["allocation"]["versus_equal_weights"] is None


def test_the_client_freezes_a_holding(sqlite_server):
    with Client(sqlite_server.url) as client:
        allocation = client.allocate(Book(sqlite_server).name, holdings={"A": 0.7}, frozen={"A"})
    assert allocation["weights"] == pytest.approx({"A": 0.7, "B": 0.15, "C": 0.15})
