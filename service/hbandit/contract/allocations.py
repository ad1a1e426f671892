"""Allocations: weights over the arms, for an experiment whose policy is `portfolio`."""

from typing import Annotated, ClassVar

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from hbalgo.allocation import MAX_ARMS
from hbandit.contract.fields import Arms, Body, Id, Name, Payoff, TextId

ByArm = Annotated[dict[TextId, Payoff], Field(max_length=MAX_ARMS, fail_fast=True)]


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
    decision_id: Id | None = Field(default=None, description="Sending it again returns the stored weights.")


class Allocation(TypedDict):
    """A committed allocation. The weights are not negative and add up to 1."""

    decision_id: str
    weights: dict[str, float]


class StoredAllocation(BaseModel):
    """`payoffs` holds the arms' returns that stand, if any were reported."""

    weights: dict[str, float]
    holdings: dict[str, float]
    payoffs: dict[str, float] | None
