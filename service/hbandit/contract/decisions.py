"""Select, activate and feedback."""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator
from typing_extensions import TypedDict

from hbandit.contract import limits
from hbandit.contract.allocations import ByArm, StoredAllocation
from hbandit.contract.fields import (
    FIRST_MATCH,
    Arms,
    Batch,
    Body,
    Id,
    Name,
    NamedFeatures,
    OfferedArms,
    Payoff,
    Scores,
    SlotArms,
    TextId,
    field_fault,
)
from hbandit.contract.rules import Pins

Outcome = Literal["recorded", "duplicate", "late", "revised", "unattributed", "pending"]
Group = Literal["policy", "control"]
ChoiceStatus = Literal["pending", "observed", "defaulted", "expired", "inactive", "void"]

_EXAMPLE = {"experiment": "checkout-offer", "decision_id": "order-1842"}
_SELECT_EXAMPLE: dict[str, Any] = {**_EXAMPLE, "context": {"country": "DE", "basket": 54.9}}
_FEEDBACK_EXAMPLE: dict[str, Any] = {**_EXAMPLE, "payoff": 54.9}


class Select(Body):
    """Only `experiment` is required."""

    model_config = ConfigDict(json_schema_extra={"examples": [_SELECT_EXAMPLE]})

    experiment: Name
    arms: OfferedArms | None = Field(
        default=None,
        description="The arms on offer. Default: the keys of `scores`, or else the experiment's.",
    )
    scores: Scores | None = Field(
        default=None,
        description="Your own ranking of this offer, in any unit. Higher is better under either goal.",
    )
    context: NamedFeatures | None = Field(
        default=None,
        description="Named numbers, strings, booleans, embeddings (lists of numbers) and tags.",
    )
    decision_id: Id | None = Field(default=None, description="Sending it again returns the stored choices.")
    count: int = Field(default=1, ge=1, le=limits.COUNT, description="How many distinct arms to choose.")
    explain: bool = Field(
        default=False,
        description="Also return the first choice's distribution and, under `auto`, the reasons.",
    )
    defer: bool = Field(
        default=False, description="Learn from this decision only if it is activated in its window."
    )
    unit: Id | None = Field(
        default=None, description="Whoever the decision is for: a user, a visit, an account."
    )
    control_arm: SlotArms | None = Field(
        default=None,
        description="What the existing system would have done; a list if there are several slots.",
    )
    pins: Pins | None = Field(
        default=None, description="By slot, counted from 0: an offered arm that must fill it."
    )


class Activate(Body):
    """Says that a deferred decision was shown."""

    model_config = ConfigDict(json_schema_extra={"examples": [{**_EXAMPLE}]})

    experiment: Name
    decision_id: Id


class Feedback(Body):
    """The payoff of one choice. Give `decision_id` or `unit`."""

    model_config = ConfigDict(json_schema_extra={"examples": [_FEEDBACK_EXAMPLE]})

    experiment: Name
    decision_id: Id | None = None
    unit: Id | None = Field(default=None, description="Report on this unit's latest active decision.")
    payoff: Payoff | None = Field(default=None, description="Required, unless `payoffs` is given.")
    payoffs: ByArm | None = Field(
        default=None, description="For an allocation: the return of each arm that is known."
    )
    arm: Id | None = Field(default=None, description="Required when the decision has several choices.")
    feedback_id: Id | None = Field(
        default=None,
        description="A new one adds a part to the choice's payoff, unless it starts with `retry:` or the "
        "experiment takes the `first`. Required under `sum`, and with `unit`, for which it is unique.",
    )
    metrics: Annotated[dict[TextId, Payoff], Field(max_length=limits.METRICS, fail_fast=True)] | None = Field(
        default=None, description="Named numbers that are reported and not learned."
    )
    reported_at: AwareDatetime | None = Field(
        default=None,
        description="With `unit`, in a `local` experiment: it is for no decision after this time.",
    )

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if self.unit is None:
            if self.decision_id is None:
                raise field_fault("decision_id", "is required, unless `unit` is given")
        elif self.decision_id is not None:
            raise field_fault("unit", "stands in place of `decision_id`; give only one of them")
        elif self.feedback_id is None:
            raise field_fault("feedback_id", "is required with `unit`, so that a retry is not counted twice")
        if self.payoff is None and self.payoffs is None:
            raise field_fault("payoff", "is required, and must be a number")
        if self.metrics and "payoff" in self.metrics:
            raise field_fault("metrics", "the name `payoff` is taken; use another")
        return self


# An item that is no valid request passes as it came, so that it fails alone.
Unchecked = Annotated[Any, Field(description="Anything else gets an error of its own.")]


class SelectBatch(Batch):
    """Up to 1,000 selects. One that fails, even its validation, does not fail the others."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"requests": [_SELECT_EXAMPLE]}]})

    item = Select
    requests: list[Annotated[Select | Unchecked, FIRST_MATCH]] = Field(max_length=limits.BATCH)


class FeedbackBatch(Batch):
    """Up to 1,000 payoffs. One that fails, even its validation, does not fail the others."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"requests": [_FEEDBACK_EXAMPLE]}]})

    item = Feedback
    requests: list[Annotated[Feedback | Unchecked, FIRST_MATCH]] = Field(max_length=limits.BATCH)


class ChoiceView(TypedDict):
    """A chosen arm, and its probability given the choices before it."""

    arm: str
    probability: float


class ArmEstimate(TypedDict):
    """What the policy expects of an arm in the first slot, in the payoff's unit."""

    mean: float
    standard_error: float


class Reason(TypedDict):
    """How much a feature adds to the first choice's estimate, beside the offer's average arm."""

    feature: str
    effect: float


class Selection(TypedDict):
    """A committed decision. `arm` and `probability` are those of the first choice.

    `group` is there if the experiment has a control, and `reused` if this is the unit's earlier decision.
    `broke` has the indices of the rules that the offer could not meet, if there are any.
    """

    decision_id: str
    arm: str
    probability: float
    choices: list[ChoiceView]
    probabilities: NotRequired[dict[str, float]]
    estimates: NotRequired[dict[str, ArmEstimate]]
    reasons: NotRequired[list[Reason]]
    group: NotRequired[Group]
    reused: NotRequired[bool]
    broke: NotRequired[list[int]]


class Receipt(TypedDict):
    """`recorded`: committed. `duplicate`: a retry; nothing changed. `late`: the window had closed.

    `revised`: the window had closed, but it is learned as a correction. `unattributed`: the unit has no
    decision that can take it. `pending`: committed, and waiting for a decision that another process made.
    `decision_id` says where feedback by unit went.
    """

    status: Outcome
    decision_id: NotRequired[str]


class ProblemDocument(TypedDict):
    """RFC 9457. `code` is stable; `detail` names the field, the cause and the remedy."""

    type: str
    title: str
    status: int
    code: str
    detail: str


class FailedItem(TypedDict):
    error: ProblemDocument


class SelectResults(TypedDict):
    """One result for each request, in order."""

    results: list[Selection | FailedItem]


class FeedbackResults(TypedDict):
    """One result for each request, in order."""

    results: list[Receipt | FailedItem]


class StoredChoice(BaseModel):
    """`payoff` and `observation_number` are set once the choice is in the observation log."""

    slot: int
    arm: str
    probability: float
    status: ChoiceStatus
    payoff: float | None
    metrics: dict[str, float]
    observation_number: int | None


class StoredFeedback(BaseModel):
    arm: str
    payoff: float
    metrics: dict[str, float]
    feedback_id: str | None
    status: Literal["recorded", "late"]
    received_at: datetime


class DecisionView(BaseModel):
    """A decision with its feedback. `active` is false while a deferred one awaits activation."""

    decision_id: str
    arm: str
    probability: float
    choices: list[StoredChoice]
    offered: Arms
    context: dict[str, Any]
    scores: dict[str, float] | None
    pins: dict[str, str] | None = None
    excluded: list[str] | None = Field(None, description="The offered arms that the unit had used up.")
    broke: list[int] | None = None
    estimates: dict[str, ArmEstimate] | None = Field(None, description="Kept if the select was explained.")
    reasons: list[Reason] | None = None
    unit: str | None
    group: Group | None
    control_share: float | None
    scorer: str | None = Field(description="Set if it was made in a caller's process.")
    allocation: StoredAllocation | None
    active: bool
    closed: bool
    decided_at: datetime
    closes_at: datetime
    feedback: list[StoredFeedback]
