"""What the client takes and returns. Answers may hold fields that a later service added."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NotRequired, Required, TypeAlias, TypedDict

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from hbalgo import Arm

Id: TypeAlias = str | int
NamedFeatures: TypeAlias = Mapping[str, float | str | bool]
Features: TypeAlias = "Sequence[float] | NDArray[Any] | NamedFeatures"
Arms: TypeAlias = "Iterable[Id | Arm | Mapping[str, Any]] | Mapping[Any, Features | None] | NDArray[Any]"
PolicySpec: TypeAlias = str | Mapping[str, Any]
LogFormat: TypeAlias = Literal["jsonl", "csv"]
Outcome: TypeAlias = Literal["recorded", "duplicate", "late", "skipped"]


@dataclass(frozen=True, slots=True)
class Choice:
    """A chosen arm, and its probability given the choices before it."""

    arm: str
    probability: float


@dataclass(frozen=True, slots=True)
class Decision:
    """The choices of one select. `probabilities` is set by `explain`.

    A fallback has no `decision_id`, and its `error` says why the service was not used.
    """

    decision_id: str | None
    choices: tuple[Choice, ...]
    probabilities: Mapping[str, float] | None = None
    error: Exception | None = None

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
    decision_id: Id | None
    count: int
    explain: bool
    defer: bool


class FeedbackRequest(TypedDict):
    experiment: str
    decision_id: Id | None
    payoff: float
    arm: NotRequired[Id | None]
    feedback_id: NotRequired[Id | None]


class FeedbackRules(TypedDict, total=False):
    window_seconds: float
    default_payoff: float | None
    aggregate: Literal["first", "sum"]


class Counts(TypedDict):
    decisions: int
    observations: int


class Experiment(TypedDict):
    name: str
    policy: dict[str, Any]
    goal: Literal["maximize", "minimize"]
    arms: list[Any] | None
    dimension: int | None
    feedback: FeedbackRules
    seed: int | None
    status: Literal["running", "frozen"]
    created_at: str
    counts: Counts


class State(TypedDict):
    policy: dict[str, Any]
    observations: int
    state: dict[str, Any]


class LearningWarning(TypedDict):
    code: str
    message: str


class ArmResult(TypedDict):
    arm: str
    observations: int
    mean: float | None
    robust_mean: float | None
    interval: list[float] | None


class Results(TypedDict):
    arms: list[ArmResult]
    winner: str | None
    tail_index: float | None
    warnings: list[LearningWarning]


class Estimate(TypedDict):
    estimator: str
    value: float | None
    interval: list[float] | None


class Evaluation(TypedDict):
    estimates: list[Estimate]
    effective_sample_size: float
    warnings: list[LearningWarning]


class Imported(TypedDict):
    imported: int
    duplicates: int
    skipped: NotRequired[int]
