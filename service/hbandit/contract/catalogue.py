"""An experiment's catalogue, from which bare ids get their features."""

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from hbandit.contract import limits
from hbandit.contract.fields import ArmFeatures, ArmObject, Body, Id


class PutArm(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"features": {"discount": 10}}]})

    features: ArmFeatures | None = None


class ChangeCatalogue(Body):
    """All or nothing, and safe to send again."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"put": [{"id": "ten-off", "features": {"discount": 10}}]}]}
    )

    put: list[ArmObject] = Field(default=[], max_length=limits.CATALOGUE_CHANGES, fail_fast=True)
    delete: list[Id] = Field(default=[], max_length=limits.CATALOGUE_CHANGES, fail_fast=True)


class CatalogueSize(TypedDict):
    """How many arms the catalogue now holds."""

    size: int


class CataloguePage(BaseModel):
    """Arms in order of id. Pass `next` as `after` for the following page."""

    arms: list[ArmObject]
    size: int
    next: str | None
