"""Random histories of one experiment on a real server, checked against a plain model."""

import math
from dataclasses import dataclass, field

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.hbandit.web.api.test_corrections import EVER, Shop
from tests.hbandit.web.api.test_feedback import DAY
from tests.support.corrections import exported
from tests.support.server import Server, eventually, serving_with
from tests.support.traffic import rebuilt

pytestmark = pytest.mark.slow

PAYOFFS = st.sampled_from([0.0, 1.0, -2.5, 1e6])
RULES = st.fixed_dictionaries(
    {
        "aggregate": st.sampled_from(["first", "sum"]),
        "default_payoff": st.sampled_from([None, 0.0]),
        "revise_seconds": st.sampled_from([0, 400 * DAY]),
    }
)
# With one live model, using another experiment makes the replica load this one as a restart would.
HASTE = """
from hbandit.engine.learning import live, rebuilding
live.LiveModel.snapshot_interval = live.LiveSummary.snapshot_interval = 2
rebuilding._SHORTEST_REST_SECONDS = 0
"""
# So that the order of the log does not depend on the clock.
DUE_AT_THE_WINDOWS_END = "from hbandit.engine.silence import timing\ntiming._FEWEST_REPORTS = 10**9"


def close_windows(shop):
    own = f"experiment_id = (SELECT id FROM experiments WHERE name = '{shop.name}')"
    shop.server.sql(f"UPDATE decisions SET closes_at = closes_at - {2 * DAY} WHERE NOT closed AND {own}")
    eventually(lambda: not shop.server.sql(f"SELECT 1 FROM decisions WHERE NOT closed AND {own}"))


@dataclass
class Choice:
    """`parts` maps a feedback id to its payoff and whether it came late."""

    closed: bool = False
    final: bool = False
    imported: bool = False
    erased: bool = False
    parts: dict = field(default_factory=dict)

    @property
    def timely(self):
        return [payoff for payoff, late in self.parts.values() if not late]


class Histories(RuleBasedStateMachine):
    """`log` maps a decision id to the payoff that stands, or None, in the order of the observations."""

    def __init__(self, server):
        super().__init__()
        self.server, self.shop = server, None
        self.choices, self.log, self.frozen_at = {}, {}, None

    @initialize(rules=RULES)
    def create(self, rules):
        self.shop, self.rules = Shop(self.server, **rules), rules
        self.sums = rules["aggregate"] == "sum"
        self.select(), self.select()

    def pick(self, number, imported=False):
        keys = [key for key, choice in self.choices.items() if imported or not choice.imported]
        return keys[number % len(keys)]

    @rule()
    def select(self):
        key = f"d{len(self.choices)}"
        assert self.shop.select(key, unit=key) == self.shop.select(key, unit=key)
        self.choices[key] = Choice()

    @rule(number=st.integers(0, 9), payoff=PAYOFFS, part=st.sampled_from("xy"))
    def feedback(self, number, payoff, part):
        key = self.pick(number)
        assert self.shop.feedback(key, payoff, feedback_id=part) == self.expect(
            key, payoff, part if self.sums else ""
        )

    def expect(self, key, payoff, part):
        choice = self.choices[key]
        if choice.erased:
            return "late"
        if part in choice.parts:
            earlier, late = choice.parts[part]
            if earlier != payoff:
                return "late" if choice.final else "payoff_conflict"
            return "late" if late else "duplicate"
        late = choice.final or (choice.closed and not self.rules["revise_seconds"])
        choice.parts[part] = payoff, late
        if late:
            return "late"
        if choice.closed or not (self.sums or self.rules["default_payoff"] is not None):
            self.log[key] = math.fsum(choice.timely)
        return "revised" if choice.closed else "recorded"

    @precondition(lambda self: not all(choice.closed for choice in self.choices.values()))
    @rule()
    def close_windows(self):
        close_windows(self.shop)
        for key, choice in self.choices.items():
            if not (choice.closed or choice.final) and (
                choice.timely or self.rules["default_payoff"] is not None
            ):
                self.log[key] = math.fsum(choice.timely)
            choice.closed = True

    @rule(number=st.integers(0, 9), payoff=st.none() | PAYOFFS)
    def correct(self, number, payoff):
        key = self.pick(number, imported=True)
        choice = self.choices[key]
        if choice.erased:
            assert self.shop.correct(**{key: payoff}) == 0
            return
        was_void = choice.final and self.log.get(key) is None
        unchanged = was_void if payoff is None else self.log.get(key) == payoff
        assert self.shop.correct(**{key: payoff}) == (not unchanged)
        choice.final = True
        if not (was_void and payoff is None):
            self.log[key] = payoff

    @rule(number=st.integers(0, 9))
    def erase(self, number):
        choice = self.choices[key := self.pick(number)]
        changes = self.log.get(key) is not None or not choice.final
        assert self.shop.ask(erase={"unit": key}).json()["corrected"] == changes
        choice.erased = choice.final = choice.closed = True
        self.log[key] = None

    @rule()
    def void_all(self):
        changed = [
            key
            for key, choice in self.choices.items()
            if self.log.get(key) is not None
            or not (choice.final or (choice.closed and not self.rules["revise_seconds"]))
        ]
        assert self.shop.void(**EVER) == len(changed)
        self.log = dict.fromkeys(self.log)
        for choice in self.choices.values() if changed else ():
            choice.final = True

    @rule(payoff=PAYOFFS)
    def import_a_row(self, payoff):
        key = f"d{len(self.choices)}"
        row = {"decision_id": key, "arm": "a", "payoff": payoff, "probability": 0.5}
        assert self.server.post(f"{self.shop.path}/import?format=jsonl", **row)["imported"] == 1
        self.choices[key], self.log[key] = Choice(closed=True, imported=True), payoff

    @rule()
    def freeze_or_resume(self):
        self.frozen_at = len(self.log) if self.frozen_at is None else None
        self.shop.patch(status="running" if self.frozen_at is None else "frozen").raise_for_status()

    @rule(policy=st.sampled_from(["auto", "uniform"]))
    def change_policy(self, policy):
        self.shop.patch(policy={"name": policy}).raise_for_status()

    @rule(dice=st.integers(0, 15))
    def restart(self, dice):
        if dice == 7:
            self.server.restart()
        else:
            self.server.get(f"/experiments/{self.server.create()}/state")

    @rule()
    def compare(self):
        counts = rebuilt(self.server, self.shop.name)["counts"]
        rows = [row for row in exported(self.server, self.shop.name) if row["observation_number"]]
        assert [(row["decision_id"], row["payoff"]) for row in rows] == list(self.log.items())
        stands = [payoff is not None for payoff in self.log.values()]
        assert (counts["observations"], self.shop.learned()) == (sum(stands), sum(stands[: self.frozen_at]))

    def teardown(self):
        if self.shop is not None:
            self.compare()
            if self.frozen_at is not None:
                self.freeze_or_resume()
            self.shop.check()


def test_the_service_agrees_with_a_plain_model(database_url):
    with Server(database_url, command=serving_with(HASTE + DUE_AT_THE_WINDOWS_END), live_models=1) as server:
        run_state_machine_as_test(
            lambda: Histories(server),
            settings=settings(max_examples=15, stateful_step_count=25, phases=[Phase.generate]),
        )
