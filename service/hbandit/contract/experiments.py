"""Creating, changing and reading experiments."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, Tag

from hbalgo.facts import Goal
from hbalgo.offer import MAX_PAYOFF
from hbalgo.policy import MAX_DIMENSION
from hbandit.contract import limits
from hbandit.contract.arm_values import OwnArms, OwnSlotArms
from hbandit.contract.fields import Arms, Body, Name, Payoff, TextId
from hbandit.contract.policies import AnyPolicyBody
from hbandit.contract.rules import Rules

Status = Literal["running", "frozen"]
_Window = Annotated[
    float, Field(ge=1, le=limits.WINDOW_SECONDS, description="How long a decision waits for feedback.")
]
_Revision = Annotated[
    float,
    Field(
        ge=0,
        le=limits.REVISE_SECONDS,
        description="How long after its window feedback is still learned, as a correction. "
        "The default is 30 days, or the retention if that is shorter.",
    ),
]
_Silence = Annotated[
    Annotated[Payoff, Tag("<a number>")] | Annotated[Literal["auto"], Tag("<auto>")] | None,
    Field(
        description="The payoff of a choice with no feedback. `auto`: the service works it out. "
        "Null: silence means nothing."
    ),
]
_Aggregate = Annotated[
    Literal["auto", "first", "sum"],
    Field(
        description="`first`: a choice has one payoff. `sum`: parts add up, and need a `feedback_id`. "
        "`auto`: feedback with a new `feedback_id` adds a part, and other feedback is as under `first`."
    ),
]


class FeedbackRules(Body):
    """How feedback, and the lack of it, become observations."""

    window_seconds: _Window = 86_400
    default_payoff: _Silence = "auto"
    aggregate: _Aggregate = "auto"
    revise_seconds: _Revision = 30 * 86_400


class GuardrailRule(Body):
    """Stops the policy once its group is shown to be worse than the control's by more than `tolerance`."""

    metric: TextId = Field(default="payoff", description="`payoff`, or the name of a metric.")
    goal: Goal | None = Field(
        default=None,
        description="Default: the experiment's for `payoff`; else that in `metric_goals`, or `maximize`.",
    )
    tolerance: float = Field(default=0, ge=0, le=MAX_PAYOFF)


class Control(Body):
    """A share of the units that gets what the existing system would have done."""

    arm: OwnSlotArms | None = Field(default=None, description="For a select that names no `control_arm`.")
    share: float = Field(default=0.1, ge=0, le=1, description="1 is the off switch.")
    guardrails: list[GuardrailRule] = Field(default=[], max_length=limits.METRICS + 1, fail_fast=True)


_Sticky = Annotated[
    float,
    Field(
        ge=0,
        le=limits.WINDOW_SECONDS + limits.REVISE_SECONDS,
        description="How long a select for the same unit returns its earlier decision.",
    ),
]
_Local = Annotated[bool, Field(description="Callers may read the scorer, and decide in their own processes.")]
_MetricGoals = Annotated[
    dict[TextId, Goal],
    Field(
        max_length=limits.METRICS_PER_CHOICE,
        description="By metric, whether more or less is better. A metric with no goal gets no verdict.",
    ),
]


class CreateExperiment(Body):
    """Only `name` is required."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"name": "checkout-offer", "arms": ["none", "free-shipping", "ten-off"]}]
        }
    )

    name: Name
    policy: AnyPolicyBody = Field({"name": "auto"}, validate_default=True)
    goal: Goal = Field("maximize", description="`minimize` for latency or cost.")
    arms: OwnArms | None = Field(
        None, description="Used by a select that offers none. A bare id in a select inherits these features."
    )
    dimension: int | None = Field(
        None, ge=1, le=MAX_DIMENSION, description="Length of feature vectors, unless `arms` shows it."
    )
    feedback: FeedbackRules = FeedbackRules()
    control: Control | None = None
    metric_goals: _MetricGoals = Field({})
    sticky_seconds: _Sticky = 0
    local: _Local = False
    rules: Rules = Field([], description="Budgets, shares and caps on the policy's group.")
    seed: int | None = Field(
        None,
        ge=-(2**63),
        lt=2**63,
        description="Makes the draw a function of the seed, the decision id and the state.",
    )


class ChangeFeedback(Body):
    """`window_seconds` applies to new decisions, and the others to all that retention has left."""

    window_seconds: _Window | None = None
    default_payoff: _Silence = None
    aggregate: _Aggregate | None = None
    revise_seconds: _Revision | None = None

    def given(self) -> dict[str, Any]:
        """Null leaves a rule as it is, but for `default_payoff`, where it is a value."""
        sent = self.model_dump(exclude_unset=True)
        return {name: value for name, value in sent.items() if value is not None or name == "default_payoff"}


class ChangeExperiment(Body):
    """Fields left out stay as they are, also inside `control`. Null removes `arms` or `control`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"feedback": {"window_seconds": 3600}}]})

    policy: AnyPolicyBody | None = Field(None, description="It learns the log from its start.")
    arms: OwnArms | None = None
    feedback: ChangeFeedback | None = None
    control: Control | None = None
    metric_goals: _MetricGoals | None = Field(None, description="Replaces them all; `{}` removes them.")
    sticky_seconds: _Sticky | None = None
    local: _Local | None = None
    rules: Rules | None = Field(None, description="Replaces them all; `[]` removes them.")
    status: Status | None = Field(
        None, description="A frozen experiment serves and records, and learns the backlog on resuming."
    )


class Counts(BaseModel):
    """Totals since creation; retention does not lower them. A void observation is not counted."""

    decisions: int
    observations: int


class ExperimentView(BaseModel):
    """An experiment, with its defaults filled in."""

    name: str
    policy: dict[str, Any]
    goal: Goal
    arms: Arms | None
    dimension: int | None
    feedback: FeedbackRules
    control: Control | None
    metric_goals: dict[str, Goal]
    sticky_seconds: float
    local: bool
    rules: list[dict[str, Any]]
    seed: int | None
    status: Status
    created_at: datetime
    counts: Counts
    rebuilding: bool = Field(description="The previous model serves until the corrected one has caught up.")
    corrected_through: datetime | None = Field(description="The time of the last correction in force.")


class ExperimentPage(BaseModel):
    """Experiments in order of name. Pass `next` as `after` for the following page."""

    experiments: list[ExperimentView]
    next: str | None


class StateView(BaseModel):
    """What the policy has learned from `observations` observations."""

    policy: dict[str, Any]
    observations: int
    state: dict[str, Any]
