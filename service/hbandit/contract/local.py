"""Deciding in the caller's process: the scorer that goes out, and the decisions that come back."""

from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from hbalgo.facts import Goal
from hbandit.contract import limits
from hbandit.contract.decisions import Activate, FailedItem, Group, Select, Unchecked
from hbandit.contract.fields import FIRST_MATCH, STRICT, Arms, Batch, Id, TextId
from hbandit.contract.rules import Survival

_EXAMPLE: dict[str, Any] = {
    "experiment": "home",
    "decision_id": "page-1842",
    "scorer": "the `scorer` of GET /experiments/home/scorer",
    "decided_at": "2026-01-31T12:00:00.000000Z",
    "scores": {"film-7": 0.93, "film-8": 0.41},
    "choices": [{"arm": "film-7", "probability": 0.8}],
}


@with_config(STRICT)
class MadeChoice(TypedDict):
    """A chosen arm, and the probability that it was drawn with, given the choices before it."""

    arm: Id
    probability: Annotated[float, Field(ge=limits.LEAST_PROBABILITY, le=1)]


class MadeDecision(Select):
    """A select as it was asked, with what a scorer made of it."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    decision_id: Id = Field(description="Sending it again changes nothing.")
    scorer: TextId = Field(description="The name of the scorer that it was drawn from.")
    decided_at: AwareDatetime = Field(description="By the service's clock.")
    choices: list[MadeChoice] = Field(min_length=1, max_length=limits.COUNT, fail_fast=True)
    default_arms: list[Id] | None = Field(
        default=None,
        min_length=1,
        max_length=limits.ARMS,
        fail_fast=True,
        description="The ids on offer, if the select had neither `arms` nor `scores`.",
    )
    group: Group | None = Field(default=None, description="Required if the scorer has a control.")
    stale: bool = Field(default=False, description="The scorer was too old, so every unit got the control.")
    broke: list[Annotated[int, Field(ge=0, lt=limits.RULES)]] = Field(
        default=[], max_length=limits.RULES, description="The rules that its offer could not meet."
    )
    survival: Survival = Field(default=[], description="Under rules or pins, for `/evaluate`.")


class DecisionBatch(Batch):
    """Up to 1,000 decisions that were made elsewhere. One that fails does not fail the others."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"requests": [_EXAMPLE]}]})

    item = MadeDecision
    requests: list[Annotated[MadeDecision | Unchecked, FIRST_MATCH]] = Field(max_length=limits.BATCH)
    arms: Arms | None = Field(
        default=None,
        description="The features that these decisions' arms inherit, in place of today's catalogue.",
    )
    activations: list[Activate] = Field(
        default=[], max_length=limits.BATCH, fail_fast=True, description="Applied after the decisions."
    )


class DecisionReceipt(TypedDict):
    """`recorded`: committed. `duplicate`: a retry. `dropped`: its unit has been erased since."""

    status: Literal["recorded", "duplicate", "dropped"]


class DecisionResults(TypedDict):
    """One result for each request, in order."""

    results: list[DecisionReceipt | FailedItem]


class EncodedArray(TypedDict):
    """`dtype` is numpy's, such as `<f8`. `data` is the bytes in C order, in base 64."""

    dtype: str
    shape: list[int]
    data: str


class PublishedModel(TypedDict):
    """What the policy has learned. `format` is that of the arrays' names and meanings."""

    format: int
    arrays: dict[str, EncodedArray]


class PublishedControl(TypedDict):
    arm: str | list[str] | None
    share: float


class CatalogueChanges(TypedDict):
    """By id, the JSON text of each arm that changed up to the version `through`; null if it was removed.

    Ask again until `through` is `version`. The CRC-32s of all the texts then add up to `checksum`.
    """

    version: int
    checksum: int
    through: int
    arms: dict[str, str | None]


class ScorerView(TypedDict):
    """All that choosing needs. `scorer` is its name, and its ETag. `guidance` prices the `rules`' metrics."""

    format: int
    scorer: str
    experiment_id: int
    policy: Literal["auto", "uniform"]
    goal: Goal
    dimension: int | None
    seed: int | None
    control: PublishedControl | None
    arms: Arms | None
    catalogue: CatalogueChanges | None
    model: PublishedModel | None
    rules: list[dict[str, Any]]
    guidance: PublishedModel | None
