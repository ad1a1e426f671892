"""Field types that several requests share."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Final, NotRequired

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Tag, with_config
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from hbalgo.offer import MAX_EMBEDDING, MAX_FEATURE, MAX_PAYOFF, MAX_TAGS
from hbalgo.policy import MAX_DIMENSION
from hbandit.contract import limits

STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
FIELD_FAULT: Final = "field_fault"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
# Postgres text cannot hold NUL.
NO_NUL_PATTERN = r"^[^\x00]*$"


class Body(BaseModel):
    """A request. Unknown fields, NaN and values of another JSON type are refused."""

    model_config = STRICT


class Batch(Body):
    """`parse` leaves each of `requests` as an `item`, or as the refusal that says why it is none."""

    item: ClassVar[type[Body]]
    requests: list[Any]


def field_fault(field: str, cause: str) -> PydanticCustomError:
    """For a validator of a whole model to raise, so that the refusal still names one field."""
    return PydanticCustomError(FIELD_FAULT, "{cause}", {"field": field, "cause": cause})


def _decimal(number: int) -> str:
    if len(text := str(number)) > limits.ID_LENGTH:
        raise ValueError(f"an id has at most {limits.ID_LENGTH} characters")
    return text


Name = Annotated[str, Field(pattern=NAME_PATTERN)]
TextId = Annotated[str, Field(min_length=1, max_length=limits.ID_LENGTH, pattern=NO_NUL_PATTERN)]
Payoff = Annotated[float, Field(ge=-MAX_PAYOFF, le=MAX_PAYOFF)]
_Number = Annotated[float, Field(ge=-MAX_FEATURE, le=MAX_FEATURE)]
_Text = Annotated[str, Field(max_length=limits.TEXT_LENGTH, pattern=NO_NUL_PATTERN)]

# The tags say, in an error message, what a union expected.
NUMBERS, STRINGS = "<a list of numbers>", "<a list of strings>"
FIRST_MATCH = Field(union_mode="left_to_right")
_IdAsText = Annotated[TextId, Tag("<a string>")]
_IdAsInteger = Annotated[int, AfterValidator(_decimal), Tag("<an integer>")]
_FeatureKinds = (
    Annotated[_Text, Tag("<a string>")]
    | Annotated[bool, Tag("<a boolean>")]
    | Annotated[_Number, Tag("<a number>")]
    | Annotated[list[_Number], Field(max_length=MAX_EMBEDDING, fail_fast=True), Tag(NUMBERS)]
    | Annotated[list[_Text], Field(max_length=MAX_TAGS, fail_fast=True), Tag(STRINGS)]
)
_FeatureValue = Annotated[_FeatureKinds, FIRST_MATCH]
_FEW_NAMES = Field(max_length=limits.NAMED_FEATURES, fail_fast=True)
NamedFeatures = Annotated[dict[TextId, _FeatureValue], _FEW_NAMES]
_ChangedFeatures = Annotated[dict[TextId, _FeatureValue | None], _FEW_NAMES]
Scores = Annotated[dict[TextId, float], Field(max_length=limits.ARMS, fail_fast=True)]
_Vector = Annotated[list[_Number], Field(min_length=1, max_length=MAX_DIMENSION, fail_fast=True)]

if TYPE_CHECKING:
    # Always a string once validated.
    Id = str
else:
    Id = Annotated[_IdAsText | _IdAsInteger, FIRST_MATCH]


ArmFeatures = Annotated[
    Annotated[_Vector, Tag(NUMBERS)] | Annotated[NamedFeatures, Tag("<an object>")], FIRST_MATCH
]


@with_config(STRICT)
class ArmObject(TypedDict):
    """An arm with features: a vector of `dimension` numbers, or named ones as in a context."""

    id: Id
    features: NotRequired[ArmFeatures | None]


@with_config(STRICT)
class OfferedArm(TypedDict):
    """An arm of a select. Named features count over the catalogue's, name by name, and null removes one."""

    id: Id
    features: NotRequired[
        Annotated[
            Annotated[_Vector, Tag(NUMBERS)] | Annotated[_ChangedFeatures, Tag("<an object>")], FIRST_MATCH
        ]
        | None
    ]


if TYPE_CHECKING:
    SlotArms = str | list[str]
else:
    _Ids = Annotated[list[Id], Field(min_length=1, max_length=limits.COUNT, fail_fast=True)]
    SlotArms = Annotated[_IdAsText | Annotated[_Ids, Tag("<a list of ids>")] | _IdAsInteger, FIRST_MATCH]

WireArm = str | ArmObject


def _list_of(arm: Any) -> Any:
    item = Annotated[_IdAsText | Annotated[arm, Tag("<an object>")] | _IdAsInteger, FIRST_MATCH]
    return Annotated[list[item], Field(min_length=1, max_length=limits.ARMS, fail_fast=True)]


if TYPE_CHECKING:
    Arms = list[WireArm]
    OfferedArms = list[WireArm]
else:
    Arms, OfferedArms = _list_of(ArmObject), _list_of(OfferedArm)


def moment(epoch_seconds: float) -> datetime:
    """A stored time, as answers show it."""
    return datetime.fromtimestamp(epoch_seconds, UTC)
