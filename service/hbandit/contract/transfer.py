"""Export and import: the rows, and the options of each route."""

from typing import Annotated, Literal, NotRequired

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from hbandit.contract import limits
from hbandit.contract.fields import Arms, Id, NamedFeatures, Payoff

ExportFormat = Literal["jsonl", "csv"]
ImportFormat = Literal["jsonl", "csv", "dsjson"]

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


class ImportReport(TypedDict):
    """`duplicates` repeat a decision id and slot. `skipped`, if there are any, never had a payoff."""

    imported: int
    duplicates: int
    skipped: NotRequired[int]
