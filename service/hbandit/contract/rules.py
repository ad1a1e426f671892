"""Rules, and how they stand."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, Tag, model_serializer, model_validator

from hbalgo.offer import MAX_FEATURE, MAX_PAYOFF
from hbalgo.rules import Rule
from hbalgo.rules.kinds import Period
from hbandit.contract import limits
from hbandit.contract.fields import FIRST_MATCH, Body, Id, Payoff, TextId

_Value = Annotated[
    Annotated[str, Field(max_length=limits.TEXT_LENGTH), Tag("<a string>")]
    | Annotated[bool, Tag("<a boolean>")]
    | Annotated[float, Field(ge=-MAX_FEATURE, le=MAX_FEATURE), Tag("<a number>")],
    FIRST_MATCH,
]


class RuleBody(Body):
    """One limit on the policy's group. The fields that it has say which kind."""

    metric: TextId | None = Field(default=None, description="With `budget` and `period`, or `max_mean`.")
    budget: float | None = Field(default=None, ge=0, le=MAX_PAYOFF, description="Spent in each `period`.")
    max_mean: Payoff | None = Field(default=None, description="The most that a choice costs on average.")
    arm: Id | None = Field(default=None, description="With `min_share`, `max_share` or both.")
    feature: TextId | None = Field(
        default=None, description="With `per_decision`, or with `value` for `arm`."
    )
    value: _Value | None = None
    min_share: float | None = Field(default=None, ge=0, le=1, description="Of the decisions that offer it.")
    max_share: float | None = Field(default=None, ge=0, le=1)
    per_decision: int | None = Field(
        default=None,
        ge=1,
        le=limits.COUNT,
        description="The most choices of one decision that share a value.",
    )
    per_unit: int | None = Field(
        default=None,
        ge=1,
        le=limits.PER_UNIT,
        description="The most times that a unit gets one arm in a `period`.",
    )
    period: Period | None = Field(default=None, description="By UTC. Weeks start on Monday.")

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        Rule(**dict(self))
        return self

    @model_serializer
    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}


Rules = Annotated[list[RuleBody], Field(max_length=limits.RULES, fail_fast=True)]

# By slot, counted from 0.
Pins = Annotated[
    dict[Annotated[str, Field(pattern=r"^(0|[1-9][0-9]?)$")], Id],
    Field(max_length=limits.COUNT, fail_fast=True),
]
Survival = Annotated[
    list[Annotated[float, Field(ge=0, le=1)]],
    Field(
        max_length=limits.COUNT,
        fail_fast=True,
        description="For each choice, the chance that the slots before it left its arm free to be chosen.",
    ),
]


class RuleResult(BaseModel):
    """`value` is for the present period or, if the rule has none, for the time since it was set."""

    rule: dict[str, Any]
    value: float | None = Field(
        description="The amount spent, the mean, the share, or the most choices that shared a value or went "
        "to one unit. Null before any decision."
    )
    holds: bool
    price: float | None = Field(
        description="For a metric: the payoff that one more unit would buy. Null until a cost is reported."
    )
