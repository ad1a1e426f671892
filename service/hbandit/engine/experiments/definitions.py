"""From a request to create or change an experiment to what is stored. These block."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from hbalgo import Policy
from hbalgo.facts import Goal
from hbalgo.rules import Rule, check_together
from hbandit.contract import limits
from hbandit.contract.arm_values import type_of
from hbandit.contract.corrections import ChangeKind
from hbandit.contract.experiments import ChangeExperiment, Control, CreateExperiment, FeedbackRules
from hbandit.contract.fields import WireArm
from hbandit.engine.experiments.arms import canonical, to_arm_set
from hbandit.engine.experiments.experiment import (
    FORMER_FEEDBACK,
    LOCAL_POLICIES,
    Experiment,
    policy_of,
    problem_of,
    with_defaults,
)
from hbandit.engine.experiments.kinds import kind_of
from hbandit.refusals import Invalid
from hbandit.store.experiments import ExperimentRow


def checked_definition(request: CreateExperiment, retention_days: float | None) -> tuple[dict[str, Any], int]:
    """The request with its defaults filled in, and the revision of its policy."""
    defaults = FeedbackRules().model_dump()
    if retention_days is not None:
        defaults["revise_seconds"] = min(defaults["revise_seconds"], retention_days * 86_400)
    rules = FeedbackRules(**defaults | request.feedback.model_dump(exclude_unset=True))
    definition: dict[str, Any] = {**request.model_dump(exclude={"name", "arms"}), "arms": request.arms}
    definition |= {"feedback": rules.model_dump(), "feedback_defaults": defaults}
    definition["arm_type"] = type_of(request.arms or ())
    definition["says_sticky"] = "sticky_seconds" in request.model_fields_set
    kind = kind_of(definition["policy"])
    kind.check_settings(definition, rules)
    _check_settings(rules, request.control, request.sticky_seconds)
    _check_local(definition)
    _check_rules(definition, request.arms)
    _check_goals(request.metric_goals, request.control)
    problem = problem_of(definition)
    policy = policy_of(definition["policy"], problem)
    if problem.arms is not None:
        kind.check_arms(policy, problem.arms)
    return {**definition, "dimension": problem.dimension}, policy.revision


def differing_field(row: ExperimentRow, definition: Mapping[str, Any], rules: FeedbackRules) -> str | None:
    """The first in which the experiment was created otherwise. `rules` are the feedback's, as sent."""
    stored = {name: field.default for name, field in CreateExperiment.model_fields.items()} | orjson.loads(
        row.definition
    )
    stored["policy"] = with_defaults(stored["policy"])
    stored["feedback"] = FORMER_FEEDBACK | stored["feedback"]
    # A rule that is left out means the default of the day on which the experiment was created.
    defaults = stored.setdefault("feedback_defaults", FORMER_FEEDBACK)
    asked = {"feedback": defaults | rules.model_dump(exclude_unset=True), "feedback_defaults": defaults}
    # These are of how the request was written. Formats 1 and 2 have neither.
    asked |= {name: stored.setdefault(name, None) for name in ("arm_type", "says_sticky")}
    return next((name for name, value in {**definition, **asked}.items() if stored[name] != value), None)


class Amendment:
    """A checked change of settings.

    Attributes:
        experiment: as it is before the change.
        new_policy: one that has learned nothing, if the policy changes.
        recounts: the payoffs of past choices may change.
        rules: as they are after it.
        columns: the new values of the experiment's row.
        detail: for the record of changes.
    """

    def __init__(
        self, row: ExperimentRow, request: ChangeExperiment, now: float, stop: str | None = None
    ) -> None:
        """`stop` is the reason, if a guardrail asks for the change."""
        self.kind: ChangeKind = "patch" if stop is None else "guardrail"
        self.experiment = experiment = Experiment(row)
        self.new_policy: Policy[Any] | None = None
        self.columns: dict[str, Any] = {}
        self.detail = request.model_dump(exclude_unset=True, exclude={"arms"})
        changed = dict(experiment.changed)
        if request.policy is not None and (policy := request.policy.model_dump()) != experiment.policy:
            if kind_of(policy) is not experiment.kind:
                raise Invalid(
                    f"policy: {policy['name']} cannot learn the log of {experiment.policy['name']}, since "
                    "only one of them allocates; create another experiment"
                )
            self.new_policy = policy_of(policy, experiment.problem)
            self.columns["policy_revision"] = self.new_policy.revision
            changed["policy"] = policy
            # Periods of format 2 have no costs of their own, and go on paying those of this policy.
            changed.setdefault("summary_policy", experiment.policy_key)
        if "arms" in request.model_fields_set:
            self.columns["arms"] = request.arms and canonical(request.arms).decode()
            self.detail["arms"] = request.arms and len(request.arms)
            if request.arms and (before := (experiment.definition | changed).get("arm_type")):
                changed["arm_type"] = type_of(request.arms, before)
        if request.feedback is not None:
            rules = request.feedback.given()
            if "window_seconds" in rules:
                self.columns["window_seconds"] = rules.pop("window_seconds")
            changed["feedback"] = changed.get("feedback", {}) | rules
        changed |= request.model_dump(
            include={"sticky_seconds", "metric_goals", "local", "rules"}, exclude_none=True
        )
        if "control" in request.model_fields_set:
            changed |= _control_changes(experiment.control, request.control, now)
        if stop is not None:
            changed["stopped"] = self.detail["reason"] = stop
        self.columns["changed"] = canonical(changed).decode()
        after = Experiment(row._replace(**self.columns))
        self.recounts = any(
            getattr(after.feedback, name) != getattr(experiment.feedback, name)
            for name in ("default_payoff", "aggregate")
        )
        after.kind.check_settings(after.definition | after.changed, after.feedback)
        _check_settings(after.feedback, after.control, after.sticky_seconds)
        _check_local(after.definition | after.changed)
        _check_rules(after.definition | after.changed, after.arms)
        self.rules = after.rules
        _check_goals(after.metric_goals, after.control)
        if after.arms is not None and (request.arms or self.new_policy):
            after.kind.check_arms(after.new_policy(), to_arm_set(after.arms))


def _control_changes(before: Control | None, asked: Control | None, now: float) -> dict[str, Any]:
    if asked is None:
        return {"control": None, "stopped": None}
    control = (before or Control()).model_dump() | asked.model_dump(include=asked.model_fields_set)
    if control["share"] < 1 and (before is None or before.share == 1):
        return {"control": control, "armed_at": now, "stopped": None}
    if control["share"] == 1 and (before is None or before.share < 1):
        return {"control": control, "share_before": before.share if before else 0.0}
    return {"control": control}


def _check_goals(metric_goals: Mapping[str, Goal], control: Control | None) -> None:
    if "payoff" in metric_goals:
        raise Invalid("metric_goals: the payoff's goal is the experiment's `goal`")
    for rule in control.guardrails if control else ():
        if rule.goal and metric_goals.get(rule.metric, rule.goal) != rule.goal:
            raise Invalid(f"metric_goals: {rule.metric!r} has the other goal in its guardrail; give it one")


def _check_local(settings: Mapping[str, Any]) -> None:
    if not settings.get("local"):
        return
    if (policy := settings["policy"]["name"]) not in LOCAL_POLICIES:
        raise Invalid(f"local: needs the policy {' or '.join(LOCAL_POLICIES)}, and not {policy}")
    if settings.get("sticky_seconds"):
        raise Invalid("sticky_seconds: needs the database at each select, so it cannot go with `local`")
    for index, rule in enumerate(settings.get("rules", ())):
        for name in rule.keys() & {"budget", "per_unit"}:
            raise Invalid(
                f"rules[{index}].{name}: needs the database at each select, so it cannot go with `local`"
            )


def _check_rules(settings: Mapping[str, Any], arms: Sequence[WireArm] | None) -> None:
    rules = [Rule(**each) for each in settings.get("rules", ())]
    if len({rule.metric for rule in rules} - {None}) > limits.RULED_METRICS:
        raise Invalid(f"rules: may limit {limits.RULED_METRICS} metrics at most")
    check_together(rules, [arm if isinstance(arm, str) else arm["id"] for arm in arms or ()])


def _check_settings(feedback: FeedbackRules, control: Control | None, sticky_seconds: float) -> None:
    if sticky_seconds > (most := feedback.window_seconds + feedback.revise_seconds):
        raise Invalid(
            f"sticky_seconds: must be at most {most:.10g}, the window plus `revise_seconds`, "
            "so that a reused decision still takes feedback"
        )
    if control is not None and isinstance(control.arm, list) and len(set(control.arm)) < len(control.arm):
        raise Invalid("control.arm: an arm is repeated; give a different one for each slot")
