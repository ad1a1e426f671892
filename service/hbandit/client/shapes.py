"""What the client takes, and the decision that it returns. The other answers are in `answers`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NotRequired, Required, TypeAlias, TypedDict

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from hbalgo import Arm
    from hbandit.client.answers import ArmEstimate, Reason

Id: TypeAlias = str | int
NamedFeatures: TypeAlias = Mapping[str, float | str | bool | Collection[float] | Collection[str]]
Features: TypeAlias = "Sequence[float] | NDArray[Any] | NamedFeatures | Mapping[str, Any]"
Arms: TypeAlias = "Iterable[Id | Arm | Mapping[str, Any]] | Mapping[Any, Features | None] | NDArray[Any]"
PolicySpec: TypeAlias = str | Mapping[str, Any]
LogFormat: TypeAlias = Literal["jsonl", "csv", "parquet", "xlsx"]
Outcome: TypeAlias = Literal["recorded", "duplicate", "late", "revised", "unattributed", "pending", "skipped"]
LocalOutcome: TypeAlias = Literal["queued", "skipped"]


@dataclass(frozen=True, slots=True)
class Choice:
    """A chosen arm, and its probability given the choices before it."""

    arm: str
    probability: float


@dataclass(frozen=True, slots=True)
class Decision:
    """The choices of one select. `explain` sets `probabilities` and, under `auto`, `estimates` and `reasons`.

    A fallback has no `decision_id`, and its `error` says why the service was not used. `group` is
    set if the experiment has a control, and `reused` if this is the unit's earlier decision. `broke` has
    the indices of the rules that the offer could not meet.
    """

    decision_id: str | None
    choices: tuple[Choice, ...]
    probabilities: Mapping[str, float] | None = None
    error: Exception | None = None
    group: Literal["policy", "control"] | None = None
    reused: bool = False
    estimates: "Mapping[str, ArmEstimate] | None" = None
    reasons: "Sequence[Reason] | None" = None
    broke: tuple[int, ...] = ()

    @property
    def arm(self) -> str:
        return self.choices[0].arm

    @property
    def probability(self) -> float:
        return self.choices[0].probability

    @property
    def arms(self) -> list[str]:
        """The chosen arms, by slot."""
        return [choice.arm for choice in self.choices]

    @property
    def is_fallback(self) -> bool:
        return self.decision_id is None


class SelectRequest(TypedDict, total=False):
    experiment: Required[str]
    arms: "Arms | None"
    context: NamedFeatures | None
    scores: Mapping[Any, float] | None
    decision_id: Id | None
    count: int
    explain: bool
    defer: bool
    unit: Id | None
    control_arm: Id | Sequence[Id] | None
    pins: Mapping[Any, Id] | None


class FeedbackRequest(TypedDict):
    experiment: str
    decision_id: NotRequired[Id | None]
    unit: NotRequired[Id | None]
    payoff: NotRequired[float | None]
    payoffs: NotRequired[Mapping[str, float] | None]
    arm: NotRequired[Id | None]
    feedback_id: NotRequired[Id | None]
    metrics: NotRequired[Mapping[str, float] | None]
    reported_at: NotRequired[str | None]


class FinalPayoff(TypedDict):
    decision_id: Id
    payoff: float | None
    arm: NotRequired[Id | None]
