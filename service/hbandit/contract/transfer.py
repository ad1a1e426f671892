"""Export and import: the rows, and the options of each route."""

import math
from datetime import datetime
from typing import Annotated, Literal, NotRequired

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from hbandit.contract import limits
from hbandit.contract.allocations import ArmIds, CostByArm, Fraction
from hbandit.contract.fields import Arms, Body, Id, NamedFeatures, Payoff, Scores, TextId
from hbandit.contract.rules import Pins, Survival

ExportFormat = Literal["jsonl", "csv", "parquet"]
ImportFormat = Literal["jsonl", "csv", "dsjson", "parquet", "xlsx"]
DateOrder = Literal["dmy", "mdy", "ymd"]
FeatureType = Literal["text", "number", "boolean"]

FIELDS = (
    "decision_id",
    "slot",
    "arm",
    "probability",
    "payoff",
    "status",
    "decided_at",
    "observation_number",
    "offered",
    "context",
)
# Users' files have these names for other things, so an import reads them only if it is told to, or from a
# file that has every column of the signature.
RULED_FIELDS = ("pins", "excluded", "survival")
LATER_FIELDS = (
    *("unit", "group", "control_share", "metrics", "weight", "allocation", "scores"),
    *RULED_FIELDS,
    "offered_id",
)
EXPORT_SIGNATURE = (*FIELDS, "unit", "group", "control_share", "metrics", "feedback")


class ExportOptions(BaseModel):
    """What to write. With `after` or `corrected_after`, only the observations that either names."""

    format: ExportFormat = "jsonl"
    after: int | None = Field(None, ge=0, le=2**53, description="The observations numbered above this.")
    corrected_after: datetime | None = Field(
        None, description="The observations that were corrected after this time, whatever their numbers."
    )
    offered: Literal["always", "once"] = Field(
        "always", description="With `once`, a row whose arm set was written before has only its `offered_id`."
    )


class ImportedRow(BaseModel):
    """One past choice. Only `arm` and `payoff` are required."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    arm: Id
    payoff: Payoff
    decision_id: Id | None = None
    slot: int = Field(0, ge=0, lt=limits.COUNT)
    probability: float | None = Field(None, gt=0, le=1)
    decided_at: float | None = None
    observation_number: int | None = Field(None, ge=0, le=2**53)
    offered: Arms | None = None
    context: NamedFeatures | None = None
    unit: Id | None = None
    group: Literal["control", "policy"] | None = None
    control_share: float | None = Field(None, ge=0, le=1)
    metrics: dict[TextId, Payoff] | None = Field(None, max_length=limits.METRICS_PER_CHOICE)
    weight: float | None = Field(None, gt=0, le=1e9)
    scores: Scores | None = None
    pins: Pins | None = None
    excluded: list[Id] | None = Field(None, max_length=limits.ARMS, fail_fast=True)
    survival: Survival | None = None


class PastAllocation(Body):
    """With `payoffs` alone it is history, which teaches the policy and is no period of the results."""

    weights: dict[TextId, float] = Field({})
    holdings: dict[TextId, float] = Field({})
    payoffs: dict[TextId, float] | None = None
    frozen: ArmIds = Field([])
    cost: Fraction | None = None
    costs: CostByArm = Field({})


class ImportedPeriod(ImportedRow):
    """One past allocation. It needs no `payoff` if it has the arms' `payoffs`."""

    allocation: PastAllocation
    arm: Literal[""] = ""
    payoff: Payoff = math.nan
    slot: Literal[0] = 0
    unit: None = None
    group: None = None
    metrics: None = None
    scores: None = None
    pins: None = None
    excluded: None = None


_Column = Annotated[
    str | None, Field(description="The file's name for this column. Empty: do not read the column.")
]


class ImportOptions(BaseModel):
    """How to read the file."""

    model_config = ConfigDict(extra="forbid")

    format: ImportFormat | None = Field(None, description="Default: by the Content-Type.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of an ambiguous CSV file.")
    context_column: list[str] = Field(
        [], max_length=limits.NAMED_FEATURES, description="A column that holds one feature of the context."
    )
    context_type: list[str] = Field(
        [],
        max_length=limits.NAMED_FEATURES,
        description="NAME:text, NAME:number or NAME:boolean. Default: what fits the whole column.",
    )
    first_slot: int | None = Field(
        None, ge=0, le=1, description="What the file counts slots from. Default: 1 if no row has 0."
    )
    date_order: DateOrder | None = Field(None, description="How to read a date such as 01/02/2026.")
    duplicates: Literal["first", "sum"] | None = Field(
        None, description="What stands if the file's rows share an id and a slot. Default: they must agree."
    )
    sheet: str | None = Field(None, description="The sheet to read, of a workbook that has several.")
    dry_run: bool = Field(False, description="Check the file and say how it is read, but import nothing.")
    decision_id: _Column = None
    slot: _Column = None
    arm: _Column = Field(None, min_length=1)
    probability: _Column = None
    payoff: _Column = Field(None, min_length=1)
    status: _Column = None
    decided_at: _Column = None
    observation_number: _Column = None
    offered: _Column = None
    context: _Column = None
    unit: _Column = None
    group: _Column = None
    control_share: _Column = None
    metrics: _Column = None
    weight: _Column = None
    allocation: _Column = None
    scores: _Column = None
    pins: _Column = None
    excluded: _Column = None
    survival: _Column = None
    offered_id: _Column = None


class ImportWarning(TypedDict):
    """Something that may have been misread, in plain words, under a stable code."""

    code: str
    message: str


class ColumnReading(TypedDict):
    """`read_as` is a field, `context.NAME`, or null for a column that is not read."""

    name: str
    read_as: str | None
    type: str | None
    example: str | None


class ImportReport(TypedDict):
    """`duplicates` repeat a decision id and slot. `skipped`, if there are any, have no payoff.

    A dry run imports nothing, and says how many rows it `checked` and how it read the `columns`.
    """

    imported: int
    duplicates: int
    skipped: NotRequired[int]
    warnings: NotRequired[list[ImportWarning]]
    checked: NotRequired[int]
    columns: NotRequired[list[ColumnReading]]
