"""The one interface, and the only draw.

Two rules hold for every policy. Selecting never changes it. Its state is a function of the ordered
observations, applied one at a time.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from hbalgo.errors import InvalidInput, UnknownSnapshotFormat
from hbalgo.facts import Facts, Goal
from hbalgo.offer import Arm, ArmSet, Floats, Observation, Offer
from hbalgo.settings import Settings

MAX_DIMENSION = 512

S = TypeVar("S", bound=Settings)


class Problem:
    """What is fixed when an experiment is created: the goal, the vectors' length and the initial arms."""

    def __init__(
        self,
        goal: Goal = "maximize",
        dimension: int | None = None,
        arms: ArmSet | Iterable[str | Arm] | Floats | None = None,
    ) -> None:
        if goal not in get_args(Goal):
            raise InvalidInput(f"goal: must be maximize or minimize, not {goal!r}")
        self.goal = goal
        self.arms = arms if arms is None or isinstance(arms, ArmSet) else ArmSet(arms)
        if dimension is None and self.arms is not None and self.arms.vectors is not None:
            dimension = self.arms.vectors.shape[1]
        if dimension is not None and not 1 <= dimension <= MAX_DIMENSION:
            raise InvalidInput(f"dimension: must be 1 to {MAX_DIMENSION}, not {dimension}")
        self.dimension = dimension
        if self.arms is not None:
            self.check_vectors(self.arms)

    @property
    def sign(self) -> float:
        """Multiplies a payoff so that more is better."""
        return 1.0 if self.goal == "maximize" else -1.0

    def check_vectors(self, arms: ArmSet) -> None:
        if arms.vectors is not None and self.dimension not in (None, arms.vectors.shape[1]):
            raise InvalidInput(
                f"arms: feature vectors have length {arms.vectors.shape[1]}, "
                f"but the dimension is {self.dimension}"
            )


Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Snapshot:
    """Learned state as plain arrays (numbers or strings, never objects) that share no memory with it."""

    format: int
    arrays: Arrays

    def arrays_in_format(self, expected: int) -> Arrays:
        if self.format != expected:
            raise UnknownSnapshotFormat(
                f"the snapshot has format {self.format} and this version reads {expected}; upgrade hbandit"
            )
        return self.arrays


@dataclass(frozen=True)
class LearningWarning:
    """Something the owner should know, in plain words, under a stable code."""

    code: str
    message: str


@dataclass(frozen=True)
class Description:
    """Readable state (finite JSON values only) and the policy's own warnings.

    Attributes:
        features: (feature, importance) by the names that callers sent, largest first. An importance is the
            feature's share, from 0 to 1, of all that the features move the estimates by.
        slots: (slot, effect) from slot 0 on: what an arm pays there, as a multiple of what it pays in slot 0.
    """

    state: dict[str, Any]
    warnings: list[LearningWarning] = field(default_factory=list)
    features: list[tuple[str, float]] = field(default_factory=list)
    slots: list[tuple[int, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Explanation:
    """What a policy believes of an offer, in the payoff's unit. All numbers are finite.

    Attributes:
        estimates: each offered arm's (mean, standard error) in the first slot.
        reasons: (feature, effect), largest in size first: how much the feature adds to one arm's mean,
            beside the offer's average arm.
    """

    estimates: dict[str, tuple[float, float]]
    reasons: list[tuple[str, float]]


@dataclass(frozen=True, slots=True)
class Choice:
    """A chosen arm and its probability, given the choices before it."""

    arm: str
    probability: float


class BasePolicy(ABC, Generic[S]):
    """What a policy has, whether it chooses arms or weights: a name, settings and a learned state."""

    name: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    # Raised when the same observations would lead to another state.
    revision: ClassVar[int] = 1

    def __init__(self, settings: S, problem: Problem) -> None:
        """Raise `InvalidInput` if the settings do not suit the problem."""
        self.settings = settings
        self.problem = problem

    @property
    def next_update_is_slow(self) -> bool:
        """Whether it will take some milliseconds, so that a server had better run it in a thread."""
        return False

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """All that was learned."""

    @abstractmethod
    def restore(self, snapshot: Snapshot) -> None:
        """Continue exactly as the policy that made `snapshot`, which had the same settings and problem."""

    @abstractmethod
    def describe(self) -> Description:
        """Readable state and warnings. Changes nothing."""


class Policy(BasePolicy[S]):
    """A rule for choosing arms that learns from observations."""

    uses_features: ClassVar[bool] = False
    uses_context: ClassVar[bool] = False

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        """The required parameters, for a world of which `facts` are known."""
        return {}

    def check_offer(self, offer: Offer) -> None:
        """Raise `InvalidInput` for an offer that this policy cannot take. Ignores learned state."""
        self.problem.check_vectors(offer.arms)
        if self.uses_features and offer.arms.vectors is not None and self.problem.dimension is None:
            raise InvalidInput(
                "arms: feature vectors need a `dimension`; create the experiment with "
                f"dimension {offer.arms.vectors.shape[1]}, or send named features"
            )

    def check_observation(self, observation: Observation) -> None:
        """Raise `InvalidInput` for an observation that `update` cannot take. Ignores learned state."""
        self.check_offer(observation.offer)

    @abstractmethod
    def probabilities(self, offer: Offer, rng: np.random.Generator) -> Floats:
        """(K,) probabilities in the offer's order. Changes nothing."""

    def slots(self, offer: Offer, rng: np.random.Generator) -> Generator[Floats, int, None]:
        """(K,) probabilities for each slot in turn. Send it the place of the arm that the last slot took.

        By default each further slot asks `probabilities` about the arms that remain.
        """
        count, taken = len(offer.arms), (yield self.probabilities(offer, rng))
        places = np.arange(count)
        while True:
            offer, places = offer.without(int(places.searchsorted(taken))), places[places != taken]
            probabilities = np.zeros(count)
            probabilities[places] = self.probabilities(offer, rng)
            taken = yield probabilities

    def explain(self, offer: Offer, arm: str) -> Explanation | None:
        """The estimates, and the reasons for `arm`'s; None if the policy has none. Changes nothing."""
        return None

    def published(self) -> "Policy[Any] | None":
        """A policy that chooses as this one does now, and that later updates never touch.

        Threads may choose from it at once, and while this one learns. None if there is no cheap one.
        """
        return None

    def ready_for(self, offers: Iterable[Offer]) -> "Policy[Any]":
        """A policy that chooses as this one does now, and has done at once what these offers need."""
        return self

    @abstractmethod
    def update(self, observation: Observation) -> None:
        """Learn. Deterministic; once the observation is checked, never raises and stays finite."""


def choose(policy: Policy[Any], offer: Offer, count: int, rng: np.random.Generator) -> list[Choice]:
    """Draw `count` distinct arms, or all if there are fewer. Each slot is drawn from those that remain."""
    return choose_and_explain(policy, offer, count, rng)[0]


def choose_and_explain(
    policy: Policy[Any], offer: Offer, count: int, rng: np.random.Generator
) -> tuple[list[Choice], Floats]:
    """`choose`, with the distribution that the first choice was drawn from."""
    if count < 1:
        raise InvalidInput(f"count: must be at least 1, not {count}")
    count = min(count, len(offer.arms))
    policy.check_offer(offer)
    slots = policy.slots(offer, rng)
    first = probabilities = next(slots)
    choices: list[Choice] = []
    while True:
        index = draw(probabilities, offer.arms, rng)
        choices.append(Choice(offer.arms.ids[index], min(float(probabilities[index]), 1.0)))
        if len(choices) == count:
            return choices, first
        probabilities = slots.send(index)


def draw(probabilities: Floats, arms: ArmSet, rng: np.random.Generator) -> int:
    """The place of one arm."""
    cumulative = probabilities[arms.by_id].cumsum()
    # Searching from the right never lands on an arm of probability 0.
    return int(arms.by_id[cumulative.searchsorted(rng.random() * cumulative[-1], side="right")])


def decision_rng(seed: int, decision_id: str) -> np.random.Generator:
    """The generator of one decision of a seeded experiment: the same in every process."""
    digest = hashlib.blake2b(f"{seed}:{decision_id}".encode(), digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest))
