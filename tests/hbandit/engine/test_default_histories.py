"""Random histories under the default feedback rules, with slots and with decisions made elsewhere.

When a choice is learned depends on the clock here, so the model says only what each one is worth in the end.
"""

from dataclasses import dataclass, field

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.hbandit.engine.test_histories import HASTE, close_windows
from tests.hbandit.web.api.test_local import Elsewhere
from tests.support.corrections import exported
from tests.support.server import Server, eventually, serving_with
from tests.support.traffic import rebuilt

pytestmark = pytest.mark.slow

NUMBERS, PAYOFFS, ORDERS = st.integers(0, 19), st.sampled_from([1.0, 2.5, 1e6]), st.sampled_from("xyz")


@dataclass
class Choice:
    """`orders` maps feedback ids to payoffs, oldest first. `final` holds a corrected payoff, or None."""

    orders: dict = field(default_factory=dict)
    final: tuple = ()
    erased: bool = False


class Histories(RuleBasedStateMachine):
    def __init__(self, server):
        super().__init__()
        self.server, self.shop, self.choices = server, None, {}
        self.rules = {"aggregate": "auto", "default_payoff": "auto"}

    @initialize()
    def create(self):
        self.shop = Elsewhere(self.server, stated=False)
        self.select(2)

    def pick(self, number):
        return list(self.choices.items())[number % len(self.choices)]

    @rule(count=st.integers(1, 2))
    def select(self, count):
        key = f"d{len(self.choices)}"
        for each in self.shop.select(key, unit=key, count=count, scores={"a": 1, "b": 2})["choices"]:
            self.choices[key, each["arm"]] = Choice()

    @rule(early=st.dictionaries(ORDERS, PAYOFFS, max_size=2))
    def decide_elsewhere(self, early):
        key = f"d{len(self.choices)}"
        made = self.shop.made(key, unit=key)
        for order, payoff in early.items():
            assert self.shop.feedback(key, payoff, feedback_id=order) == "pending"
        assert self.shop.upload(made) + self.shop.upload(made) == ["recorded", "duplicate"]
        self.choices[key, "a"] = Choice(self.kept(early))

    def kept(self, orders):
        return dict(list(orders.items())[: 1 if self.rules["aggregate"] == "first" else None])

    @rule(number=NUMBERS, payoff=PAYOFFS, order=ORDERS)
    def order(self, number, payoff, order):
        (key, arm), choice = self.pick(number)
        status = self.shop.feedback(key, payoff, arm=arm, feedback_id=order)
        if choice.final:
            assert status in ("late", "duplicate")
        elif order in choice.orders:
            assert status == ("duplicate" if choice.orders[order] == payoff else "payoff_conflict")
        elif choice.orders and self.rules["aggregate"] == "first":
            assert status == ("duplicate" if payoff in choice.orders.values() else "payoff_conflict")
        else:
            assert status in ("recorded", "revised")
            choice.orders[order] = payoff

    @rule(number=NUMBERS, payoff=st.none() | PAYOFFS)
    def correct(self, number, payoff):
        (key, arm), choice = self.pick(number)
        if not choice.erased:
            self.shop.ask(payoffs=[{"decision_id": key, "arm": arm, "payoff": payoff}]).raise_for_status()
            choice.final = (payoff,)

    @rule(number=NUMBERS)
    def erase(self, number):
        (unit, _), _ = self.pick(number)
        self.shop.ask(erase={"unit": unit}).raise_for_status()
        for (key, _), choice in self.choices.items():
            if key == unit:
                choice.final, choice.erased = (None,), True

    @rule(aggregate=st.sampled_from(["auto", "first"]), silence=st.sampled_from(["auto", None, -1.0]))
    def change_rules(self, aggregate, silence):
        self.rules = {"aggregate": aggregate, "default_payoff": silence}
        self.shop.patch(feedback=self.rules).raise_for_status()

    @rule()
    def close_windows(self):
        close_windows(self.shop)

    @rule()
    def load_again(self):
        self.server.get(f"/experiments/{self.server.create()}/state")

    def worth(self, choice):
        """The payoffs that it may end with."""
        if choice.final or choice.orders:
            return choice.final or (sum(self.kept(choice.orders).values()),)
        return (None, 0) if (silence := self.rules["default_payoff"]) == "auto" else (silence,)

    def wrong(self):
        rebuilt(self.server, self.shop.name)
        rows = exported(self.server, self.shop.name)
        found = {(row["decision_id"], row["arm"]): row["payoff"] for row in rows}
        assert len(found) == len(rows)
        return [key for key, choice in self.choices.items() if found.get(key) not in self.worth(choice)]

    def teardown(self):
        if self.shop is not None:
            self.close_windows()
            assert eventually(lambda: not self.wrong())
            assert self.shop.pending() == (0, 0)
            self.shop.check()


def test_each_choice_ends_with_what_was_acknowledged_for_it(database_url):
    with Server(database_url, command=serving_with(HASTE), live_models=1) as server:
        run_state_machine_as_test(
            lambda: Histories(server),
            settings=settings(max_examples=15, stateful_step_count=25, phases=[Phase.generate]),
        )
