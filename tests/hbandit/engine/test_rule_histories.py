"""Random histories of an experiment with rules, checked against what its answers add up to."""

import time
from collections import Counter

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.hbandit.engine.test_histories import HASTE, close_windows
from tests.hbandit.web.api.test_corrections import Shop
from tests.hbandit.web.api.test_feedback import DAY
from tests.hbandit.web.api.test_rules import ONE_EACH, arms_of, standings
from tests.support.server import Server, eventually, serving_with

pytestmark = pytest.mark.slow

FILMS = [{"id": film, "features": {"brand": film[0]}} for film in ("x0", "x1", "y0", "z0")]
CAPS = [ONE_EACH, {"per_unit": 2, "period": "day"}]
BUDGET = {"metric": "cost", "budget": 1e9, "period": "day"}
NUMBERS, UNITS = st.integers(0, 19), st.sampled_from("uv")


class Histories(RuleBasedStateMachine):
    """`had` counts each unit's arms. `costs` maps a choice to its reported costs by feedback id."""

    def __init__(self, server):
        super().__init__()
        self.server, self.shop = server, None
        self.had, self.costs, self.units, self.voided = {}, {}, {}, set()
        self.erased_cost = 0

    @initialize()
    def create(self):
        self.shop = Shop(self.server, stated=False)
        self.shop.patch(arms=FILMS, rules=[*CAPS, BUDGET]).raise_for_status()
        self.select("u", 1, None)

    @rule(unit=UNITS, count=st.integers(1, 3), pin=st.sampled_from([None, None, "x0"]))
    def select(self, unit, count, pin):
        key, had = f"d{len(self.units)}", self.had.setdefault(unit, Counter())
        asked = {"unit": unit, "count": count, "pins": pin and {"0": pin}}
        answer = self.shop.select(key, **asked)
        assert self.shop.select(key, **asked) == answer
        arms, broke = arms_of(answer), answer.get("broke", [])
        assert (0 in broke) == (len({arm[0] for arm in arms}) < count)
        assert (1 in broke) == any(had[arm] >= 2 for arm in arms)
        brands = {film["id"][0] for film in FILMS if had[film["id"]] < 2}
        assert not broke or len(brands) < count or had[pin] >= 2
        assert pin is None or answer["choices"][0] == {"arm": pin, "probability": 1}
        had.update(arms)
        self.units[key] = unit
        self.costs |= {(key, arm): {} for arm in arms}

    def pick(self, number):
        return list(self.costs)[number % len(self.costs)]

    @rule(number=NUMBERS, order=st.sampled_from("ab"), cost=st.sampled_from([1, 20, -1]))
    def report(self, number, order, cost):
        key, arm = choice = self.pick(number)
        if self.units[key] and choice not in self.voided:
            cost = self.costs[choice].setdefault(order, cost)
            self.shop.feedback(key, 1, arm=arm, feedback_id=order, metrics={"cost": cost})

    @rule(number=NUMBERS, payoff=st.sampled_from([None, 5]))
    def correct(self, number, payoff):
        key, arm = choice = self.pick(number)
        if self.units[key] and choice not in self.voided:
            self.shop.ask(payoffs=[{"decision_id": key, "arm": arm, "payoff": payoff}]).raise_for_status()
            self.voided.add(choice)
            if payoff is None:
                self.costs[choice] = {}

    @rule(unit=UNITS)
    def erase(self, unit):
        self.shop.ask(erase={"unit": unit}).raise_for_status()
        self.had.pop(unit, None)
        erased = {key for key, own in self.units.items() if own == unit}
        self.units |= dict.fromkeys(erased)
        for choice in self.costs:
            if choice[0] in erased:
                self.erased_cost += sum(self.costs[choice].values())
                self.costs[choice] = {}

    @rule(anew=st.booleans())
    def change_the_budget(self, anew):
        if anew:
            self.shop.patch(rules=CAPS).raise_for_status()
            self.erased_cost = 0
        self.shop.patch(rules=[*CAPS, BUDGET | {"budget": 1e9 + len(self.units)}]).raise_for_status()
        self.compare()

    @rule()
    def close_windows(self):
        close_windows(self.shop)

    @rule()
    def load_again(self):
        self.server.get(f"/experiments/{self.server.create()}/state")

    def compare(self):
        spent = self.erased_cost + sum(sum(each.values()) for each in self.costs.values())
        eventually(lambda: standings(self.server, self.shop.name)[2]["value"] == spent, 10)

    def teardown(self):
        if self.shop is not None:
            self.compare()


def test_caps_hold_and_a_budget_counts_what_was_acknowledged(database_url):
    if (left := DAY - time.time() % DAY) < 120:
        time.sleep(left + 1)
    with Server(database_url, command=serving_with(HASTE), live_models=1) as server:
        run_state_machine_as_test(
            lambda: Histories(server),
            settings=settings(max_examples=6, stateful_step_count=25, phases=[Phase.generate]),
        )
