"""An experiment as a replica caches it."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any

import orjson

from hbalgo import POLICIES, Policy, Problem, create_policy
from hbalgo.facts import Goal
from hbalgo.registry import ALL_POLICIES
from hbalgo.rules import Rule
from hbalgo.statistics import Guardrail
from hbandit.contract.experiments import Control, FeedbackRules
from hbandit.contract.fields import WireArm
from hbandit.engine.experiments.arms import canonical, to_arm_set
from hbandit.engine.experiments.kinds import kind_of
from hbandit.refusals import Unavailable
from hbandit.store.experiments import ExperimentRow

# The defaults of formats 1 and 2, whose definitions do not name theirs.
FORMER_FEEDBACK = {
    "window_seconds": 86_400,
    "default_payoff": None,
    "aggregate": "first",
    "revise_seconds": 0,
}
LOCAL_POLICIES = ("auto", "uniform")


def problem_of(definition: Mapping[str, Any]) -> Problem:
    arms = definition["arms"] and to_arm_set(definition["arms"])
    return Problem(definition["goal"], definition["dimension"], arms)


def policy_of(body: Mapping[str, Any], problem: Problem) -> Policy[Any]:
    """A policy that has learned nothing, from its `name` and parameters."""
    parameters = dict(body)
    return create_policy(str(parameters.pop("name")), problem, **parameters)


def with_defaults(body: Mapping[str, Any]) -> dict[str, Any]:
    """A stored policy, with the parameters that it has gained since."""
    parameters = fields(ALL_POLICIES[body["name"]].settings_type) if body["name"] in ALL_POLICIES else ()
    return {**body, **{spec.name: spec.default for spec in parameters if spec.name not in body}}


class Experiment:
    """One state of an experiment's row. A change gives it a new `stamp`, and replicas a new object.

    Attributes:
        definition: the request that created it.
        changed: the settings that have been changed since and have no column of their own.
        policy_key: its policy, as a model's name has it.
        kind: whether its policy chooses arms or weights. That never changes.
        is_swept: some of its choices may have to wait until they are due.
        was_local: callers' processes may hold decisions of it, though it is no longer `local`.
        armed_at: guardrails judge the decisions from this time on.
        stopped: why a guardrail has set the control's share to 1, for as long as that stands.
    """

    def __init__(self, row: ExperimentRow) -> None:
        self.id = row.id
        self.name = row.name
        self.stamp = row.stamp
        self.last_change = row.head.changed
        self.created_at = row.created_at
        self.policy_revision = row.policy_revision
        self.definition: dict[str, Any] = orjson.loads(row.definition)
        self.changed: dict[str, Any] = orjson.loads(row.changed or "{}")
        self.seed: int | None = self.definition["seed"]
        self.arms: list[WireArm] | None = orjson.loads(row.arms) if row.arms else None
        self.policy_key = canonical(self.changed["policy"]).decode() if "policy" in self.changed else ""
        self.policy = self.policy_under(self.policy_key)
        self.kind = kind_of(self.policy)
        rules = FORMER_FEEDBACK | self.definition["feedback"] | self.changed.get("feedback", {})
        self.feedback = FeedbackRules(**rules | {"window_seconds": row.window_seconds})
        settings = self.definition | self.changed
        self.control = Control(**settings["control"]) if settings.get("control") else None
        self.metric_goals: dict[str, Goal] = settings.get("metric_goals", {})
        self.sticky_seconds: float = settings.get("sticky_seconds", 0)
        self.rules = [Rule(**each) for each in settings.get("rules", ())]
        self.local: bool = settings.get("local", False)
        self.was_local: bool = self.definition.get("local") or "local" in self.changed
        self.has_catalogue: bool = settings.get("catalogue", False)
        self.armed_at: float = settings.get("armed_at", 0.0)
        self.stopped: str | None = settings.get("stopped")
        self.sign = 1.0 if self.definition["goal"] == "maximize" else -1.0
        silence = self.feedback.default_payoff
        may_count = silence is not None and (silence != "auto" or self.kind.reads_silence)
        self.is_swept = may_count or self.feedback.aggregate == "sum"

    @cached_property
    def problem(self) -> Problem:
        """As at creation: changing `arms` later does not change what was learned."""
        return problem_of(self.definition)

    @cached_property
    def guardrails(self) -> list[Guardrail]:
        """Each with its goal."""
        goals = self.metric_goals | {"payoff": self.definition["goal"]}
        return [
            Guardrail(rule.metric, rule.tolerance, rule.goal or goals.get(rule.metric, "maximize"))
            for rule in (self.control.guardrails if self.control else ())
        ]

    @cached_property
    def goals(self) -> dict[str, Goal]:
        """Of all that `metric_goals` or a guardrail names."""
        return {rule.metric: rule.goal for rule in self.guardrails if rule.goal} | self.metric_goals

    def policy_under(self, key: str) -> dict[str, Any]:
        """The name and parameters of a policy that the experiment has or had."""
        return with_defaults(orjson.loads(key) if key else self.definition["policy"])

    @property
    def revision(self) -> int:
        """This version's revision of the policy."""
        name = self.policy["name"]
        if name not in ALL_POLICIES or self.policy_revision > ALL_POLICIES[name].revision:
            raise Unavailable(
                "upgrade_needed",
                f"this experiment needs revision {self.policy_revision} of {name}; upgrade this replica",
            )
        return ALL_POLICIES[name].revision

    @property
    def policy_type(self) -> type[Policy[Any]]:
        """Of an experiment that chooses arms."""
        return POLICIES[self.policy["name"]]

    def new_policy(self) -> Policy[Any]:
        return policy_of(self.policy, self.problem)

    @cached_property
    def blank_policy(self) -> Policy[Any]:
        """One that never learns, for its checks."""
        return self.new_policy()
