"""Allocations: weights over the arms, for an experiment whose policy is `portfolio`."""

from typing import Annotated, Any, ClassVar, NotRequired

from pydantic import BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from hbalgo.allocation import MAX_ARMS
from hbalgo.allocation.mandate import MAX_GROUPS, MAX_NAMED
from hbandit.contract.fields import STRICT, Arms, Body, Id, Name, Payoff, TextId

ByArm = Annotated[dict[TextId, Payoff], Field(max_length=MAX_ARMS, fail_fast=True)]
ArmIds = Annotated[list[Id], Field(max_length=MAX_ARMS, fail_fast=True)]
Fraction = Annotated[float, Field(ge=0, le=1)]
_NAMED = Field(max_length=MAX_NAMED, fail_fast=True)
CostByArm = Annotated[dict[TextId, Fraction], _NAMED]


@with_config(STRICT)
class ArmGroup(TypedDict):
    """Limits on the sum of some arms' weights."""

    arms: ArmIds
    min: NotRequired[Fraction]
    max: NotRequired[Fraction]


# The parameters of `portfolio` that are no plain numbers.
MANDATE_TYPES: dict[str, Any] = {
    "bounds": Annotated[dict[TextId, Annotated[list[Fraction], Field(min_length=2, max_length=2)]], _NAMED]
    | None,
    "costs": CostByArm | None,
    "groups": Annotated[list[ArmGroup], Field(max_length=MAX_GROUPS, fail_fast=True)] | None,
}


class Allocate(Body):
    """Only `experiment` is required."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"experiment": "book", "holdings": {"A": 0.6, "B": 0.4}}]}
    )

    # The weights are to an allocation what the probabilities are to a select that is explained.
    explain: ClassVar[bool] = True

    experiment: Name
    arms: Arms | None = Field(
        default=None, description="What may be held now. Default: the experiment's arms."
    )
    holdings: ByArm | None = Field(default=None, description="The weights held now. The rest is cash.")
    frozen: ArmIds | None = Field(default=None, description="Arms whose holdings cannot be traded.")
    decision_id: Id | None = Field(default=None, description="Sending it again returns the stored weights.")


class Allocation(TypedDict):
    """A committed allocation. The weights are not negative and add up to 1."""

    decision_id: str
    weights: dict[str, float]


class StoredAllocation(BaseModel):
    """`payoffs` holds the arms' returns that stand, if any were reported."""

    weights: dict[str, float]
    holdings: dict[str, float]
    frozen: list[str] = Field(default=[], exclude_if=lambda arms: not arms)
    payoffs: dict[str, float] | None
