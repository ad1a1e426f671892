"""Results, and the evaluation of other policies on an experiment's log."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from hbalgo.facts import Goal
from hbalgo.statistics.intervals import LEVEL, Interval, Unproven, Withheld
from hbalgo.statistics.off_policy import Estimator
from hbandit.contract import limits
from hbandit.contract.fields import Body, Id, TextId, field_fault
from hbandit.contract.policies import PolicyBody
from hbandit.contract.rules import RuleResult


class _View(BaseModel):
    model_config = ConfigDict(from_attributes=True, json_schema_serialization_defaults_required=True)


class Remedy(_View):
    """A change of settings that settles a warning, if what `when` says is so."""

    when: str
    change: dict[str, Any] = Field(description="The body of a PATCH to the experiment.")


class WarningView(_View):
    """Something the owner should know, in plain words, under a stable code."""

    code: str
    message: str
    remedies: list[Remedy] = []


class SilenceView(_View):
    """The choices that get no feedback."""

    share: float | None = Field(description="Of the recent choices that are due. Null if there are too few.")
    counted_as: float | None = Field(description="The payoff that they are learned with. Null: none.")
    due_seconds: float = Field(description="How long a choice waits for its feedback before it is due.")


class GapView(_View):
    """How far an arm is behind the leader, compared at the same times. Positive is worse."""

    value: float
    interval: Interval | None
    withheld: Unproven | None = Field(description="Why there is no interval. The leader needs none.")


class ArmResult(_View):
    """One arm's traffic and value."""

    arm: str
    observations: int
    share: float = Field(description="Of all observations.")
    mean: float | None = Field(
        description="The arm's value: `raw_mean`, unless the results are `weighted` or it had to be adjusted."
    )
    raw_mean: float | None = Field(description="The plain mean of the arm's payoffs.")
    robust_mean: float | None = Field(description="`mean`, with the few most extreme payoffs pulled in.")
    interval: Interval | None = Field(description="Low and high, for `mean`.")
    withheld: Withheld | None = Field(description="Why there is no interval.")
    gap: GapView | None = Field(description="Null until the arm has a payoff.")


class LiftView(_View):
    """The gain for each observation over uniform choice. Positive is better under either goal."""

    value: float
    interval: Interval | None
    uniform_mean: float = Field(description="What uniform choice would have earned.")


class VersusControlView(_View):
    """The policy's group minus the control's."""

    difference: float
    interval: Interval | None
    relative: float | None = Field(description="`difference` over the size of the control's mean.")
    relative_interval: Interval | None
    verdict: Literal["better", "worse"] | None = Field(description="Of the policy's group, once it is shown.")
    per: Literal["unit", "decision"] = Field(description="What the groups' totals are divided by.")


class ArmMetricView(_View):
    """A metric's plain mean over one arm's choices."""

    arm: str
    mean: float


class MetricView(_View):
    """A number that feedback reports beside the payoff."""

    metric: str
    goal: Goal | None = Field(description="From `metric_goals`, or else from a guardrail.")
    arms: list[ArmMetricView]
    versus_control: VersusControlView | None = Field(
        description="It has no `verdict` until the metric has a goal."
    )


class DifferenceView(_View):
    """A mean difference for each period. The interval holds at 95% for every look."""

    difference: float
    interval: Interval | None


class FiguresView(_View):
    """For each period, and net of its costs. Null stands for what the feedback so far cannot tell."""

    periods: int
    mean: float | None
    volatility: float | None
    turnover: float | None = Field(description="The weight bought plus the weight sold.")
    max_drawdown: float | None
    cvar: float | None = Field(description="The mean return of the worst 5% of periods.")


class AllocationView(FiguresView):
    """The comparisons need each arm's return, and are withheld where returns fall with the weights."""

    equal_weights: FiguresView | None
    versus_equal_weights: DifferenceView | None


class FeatureView(_View):
    """A feature, by the name that callers sent."""

    feature: str
    importance: float = Field(description="Its share of all that the features move the estimates by.")


class SlotView(_View):
    slot: int
    effect: float = Field(description="What an arm pays there, as a multiple of what it pays in slot 0.")


class ResultsView(_View):
    """What an experiment's log shows."""

    observations: int = Field(description="Of the policy's group, without void ones.")
    mean: float | None = Field(description="Of all payoffs: what the experiment earned for each.")
    arms: list[ArmResult] = Field(description="Best `mean` first.")
    leader: str | None = Field(description="The arm on offer that now looks best.")
    winner: str | None = Field(description="The leader, once it is shown to beat each other arm on offer.")
    weighted: bool = Field(
        description="Raw means may be confounded, so first-slot payoffs are weighted by 1 / probability."
    )
    interval_kind: Literal["asymptotic_confidence_sequence"] = Field(
        "asymptotic_confidence_sequence",
        description="Holds for all arms and at every look. Approximate, and widened for heavy tails.",
    )
    interval_level: float = LEVEL
    lift: LiftView | None
    versus_control: VersusControlView | None = Field(description="Null until both groups have a payoff.")
    metrics: list[MetricView]
    features: list[FeatureView] = Field([], description="What `auto` has found to matter, most first.")
    slots: list[SlotView] = Field([], description="What `auto` has found each slot to be worth.")
    allocation: AllocationView | None = Field(
        default=None, description="Null unless the experiment allocates."
    )
    tail_index: float | None = Field(
        description="Moments of a lower order look finite. Null if payoffs are too few, or plainly bounded."
    )
    suggested_parameters: dict[str, dict[str, int | float]] = Field(
        description="All the bounds that `menu`, `tofu` and `htinf` need to run as published."
    )
    silence: SilenceView
    rules: list[RuleResult] = Field(default=[], description="In the order of the experiment's.")
    warnings: list[WarningView]


class Evaluate(Body):
    """Give `arm`, `policy` or `scores`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"policy": {"name": "uniform"}}]})

    arm: Id | None = Field(None, description="Always choose this arm.")
    policy: PolicyBody | None = Field(None, description="Starts from nothing, and learns the log in order.")
    without: list[TextId] = Field(
        [],
        max_length=limits.NAMED_FEATURES,
        fail_fast=True,
        description="Features that `policy` does not see.",
    )
    scores: bool = Field(False, description="Fill the slots in the order of the scores that selects sent.")
    last: int | None = Field(None, ge=1, lt=2**63, description="Use only this many newest observations.")

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if (self.arm is not None) + (self.policy is not None) + self.scores != 1:
            raise ValueError("give either `arm` or `policy`, or set `scores`")
        if self.without and self.policy is None:
            raise field_fault("without", "goes with `policy`, since nothing else looks at features")
        return self


class EstimateView(_View):
    """The target's mean payoff for each decision, over all the slots that are valued."""

    estimator: Estimator
    value: float
    interval: Interval | None


class EvaluationView(_View):
    """What the target would have earned on the log."""

    estimates: list[EstimateView]
    effective_sample_size: float
    observations: int = Field(description="How many were scored.")
    logged_mean: float = Field(description="What the log earned on the same observations, for each decision.")
    slots: int = Field(description="How many slots are valued.")
    assumption: str | None = Field(description="What the values rest on, if decisions have several slots.")
    interval_kind: Literal["asymptotic_fixed_sample"] = Field(
        "asymptotic_fixed_sample", description="Holds for one look. Approximate, and widened for heavy tails."
    )
    interval_level: float = LEVEL
    warnings: list[WarningView]
