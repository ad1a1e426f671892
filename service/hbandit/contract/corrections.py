"""Corrections, and the record of changes."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NotRequired, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from typing_extensions import TypedDict

from hbandit.contract import limits
from hbandit.contract.fields import Body, Id, Payoff

ChangeKind = Literal["patch", "correction", "import", "guardrail"]

_Time = Annotated[
    datetime,
    AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC)),
    Field(description="ISO 8601. UTC unless it says otherwise."),
]


class FinalPayoff(Body):
    decision_id: Id
    payoff: Payoff | None = Field(description="Null voids the choice.")
    arm: Id | None = Field(None, description="Required when the decision has several choices.")


class Stretch(Body):
    """What was decided from `from` until just before `to`."""

    start: _Time = Field(alias="from")
    end: _Time = Field(alias="to")
    arm: Id | None = Field(None, description="Only the choices of this arm.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start > self.end:
            raise ValueError("`from` must not be later than `to`")
        return self


class Erasure(Body):
    """Voids a unit's observations, and removes its id, contexts and payoffs."""

    unit: Id


class Correct(Body):
    """Give one field. A request is all or nothing, and safe to send again."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"payoffs": [{"decision_id": "order-1842", "payoff": 5.49}]}]}
    )

    payoffs: Annotated[list[FinalPayoff], Field(max_length=limits.CORRECTIONS, fail_fast=True)] | None = None
    void: Stretch | None = None
    erase: Erasure | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError(f"give exactly one of {', '.join(type(self).model_fields)}")
        return self


class Corrected(TypedDict):
    """`corrected` counts the choices that changed.

    After an erasure, `relearned` is false if the model may keep what it learned from a pruned log.
    """

    corrected: int
    relearned: NotRequired[bool]


class PreviewVoid(Body):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"void": {"from": "2026-03-02T09:00Z", "to": "2026-03-02T11:00Z"}}]}
    )

    void: Stretch


class VoidPreview(BaseModel):
    """What a void would remove now, of both groups."""

    corrected: int = Field(description="The choices that would change, also those that await feedback.")
    observations: int = Field(description="Those of them that have a payoff.")
    mean: float | None = Field(description="Of those payoffs.")
    arms: dict[str, int] = Field(description="The observations of the 20 arms that would lose most.")


class ChangeView(BaseModel):
    at: datetime
    kind: ChangeKind
    detail: dict[str, Any]


class ChangePage(BaseModel):
    """Newest first. Pass `next` as `after` for the following page."""

    changes: list[ChangeView]
    next: str | None
