"""What the linear policies share: play the arm with the largest ⟨x, θ̂⟩ + β‖x‖_{V⁻¹}."""

import math
from abc import abstractmethod
from dataclasses import astuple, dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hbalgo.assumptions import (
    ObservedMoment,
    exploration_setting,
    horizon_setting,
    horizon_warnings,
    moment_bound_setting,
    moment_order_setting,
    scale_setting,
)
from hbalgo.exploring import radius_outweighs_lead
from hbalgo.facts import Facts
from hbalgo.linear.features import Features
from hbalgo.linear.gram import Gram
from hbalgo.offer import Floats, Observation, Offer
from hbalgo.policy import Arrays, Description, LearningWarning, Policy, Problem, Snapshot
from hbalgo.settings import Settings, setting
from hbalgo.ties import best_indices, shared_equally


@dataclass(frozen=True, kw_only=True)
class LinearSettings(Settings):
    theta_bound: float = scale_setting("A bound S on the length of the true parameter vector.")
    delta: float = setting("The probability δ that the guarantee fails.", default=0.1, ge=1e-12, lt=1)
    ridge: float = setting("The ridge penalty λ.", default=1.0, ge=1e-12, le=1e30)
    exploration: float = exploration_setting()


@dataclass(frozen=True, kw_only=True)
class MomentSettings(LinearSettings):
    moment_order: float = moment_order_setting()
    moment_bound: float = moment_bound_setting(
        "A bound on the p-th moment of a payoff: central (c) for menu and mom, raw (b) for tofu and crt."
    )
    horizon: int = horizon_setting()


def growth(points: int, order: float) -> float:
    """n^((2−p)/(2p)), the price of an infinite variance."""
    return math.pow(points, (2 - order) / (2 * order))


S = TypeVar("S", bound=Settings)
L = TypeVar("L", bound=LinearSettings)


class LinearPolicy(Policy[S]):
    """A subclass keeps `_theta` up to date and gives the radius."""

    uses_features = True

    def __init__(self, settings: S, problem: Problem, ridge: float) -> None:
        super().__init__(settings, problem)
        self._features = Features(self.name, problem)
        self._dimension = self._features.dimension
        self._gram = Gram(self._dimension, ridge)
        self._theta: Floats = np.zeros(self._dimension)
        self._observations = 0
        # The number of terms in V.
        self._points = 0
        # Only to judge how much it explores, so no snapshot holds them.
        self._latest_arms = problem.arms

    @abstractmethod
    def _learn(self, vector: Floats, payoff: float) -> None:
        """Take a payoff of which more is better. It is already counted in `_observations`."""

    @abstractmethod
    def _radius(self) -> float:
        """β, times `exploration`."""

    def _warnings(self) -> list[LearningWarning]:
        return []

    def _add_point(self, vector: Floats) -> None:
        self._points += 1
        self._gram.add(vector)

    def _radii(self, vectors: Floats) -> Floats:
        return self._radius() * self._gram.norms(vectors)

    def _best(self, vectors: Floats) -> NDArray[np.bool_]:
        return best_indices(vectors @ self._theta, self._radii(vectors))

    def check_offer(self, offer: Offer) -> None:
        super().check_offer(offer)
        self._features.check(offer.arms)

    def probabilities(self, offer: Offer, rng: np.random.Generator) -> Floats:
        return shared_equally(self._best(self._features.of_arms(offer.arms)))

    def update(self, observation: Observation) -> None:
        self._observations += 1
        self._latest_arms = observation.offer.arms
        vector = self._features.of_arm(observation.offer.arms, observation.index)
        self._learn(vector, self.problem.sign * float(observation.payoff))

    def is_mostly_exploring(self) -> bool:
        if self._latest_arms is None:
            return False
        vectors = self._features.of_arms(self._latest_arms)
        return radius_outweighs_lead(vectors @ self._theta, self._radii(vectors))

    def _arrays(self) -> Arrays:
        counts = np.array([self._observations, self._points])
        return {**self._gram.arrays(), "theta": self._theta, "counts": counts}

    def _restore(self, arrays: Arrays) -> None:
        self._gram.restore(arrays)
        self._theta = arrays["theta"]
        self._observations, self._points = arrays["counts"].tolist()

    def snapshot(self) -> Snapshot:
        return Snapshot(1, {name: array.copy() for name, array in self._arrays().items()})

    def restore(self, snapshot: Snapshot) -> None:
        self._restore({name: array.copy() for name, array in snapshot.arrays_in_format(1).items()})

    def _state(self) -> dict[str, Any]:
        return {"gram": self._gram.matrix.tolist(), "theta": self._theta.tolist(), "radius": self._radius()}

    def describe(self) -> Description:
        return Description(self._state(), self._warnings())


class OptimisticPolicy(LinearPolicy[L]):
    """A linear policy as published. A subclass says how far noise can have moved `_theta`."""

    def __init__(self, settings: L, problem: Problem) -> None:
        super().__init__(settings, problem, settings.ridge)
        # Σ y x, in whatever form the subclass needs it.
        self._sums: Floats = np.zeros(self._dimension)
        self._moment = ObservedMoment()

    @abstractmethod
    def _noise_radius(self) -> float:
        """β − √λ S, once V has a term."""

    def _regress(self, vector: Floats, payoff: float) -> None:
        """One step of plain ridge regression."""
        self._add_point(vector)
        self._sums += payoff * vector
        self._theta = self._gram.solve(self._sums)

    def _published_radius(self) -> float:
        prior = math.sqrt(self.settings.ridge) * self.settings.theta_bound
        return prior + self._noise_radius() if self._points else prior

    def _radius(self) -> float:
        return self.settings.exploration * self._published_radius()

    def _arrays(self) -> Arrays:
        return {**super()._arrays(), "sums": self._sums, "moment": np.array(astuple(self._moment))}

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._sums = arrays["sums"]
        self._moment = ObservedMoment(*arrays["moment"].tolist())

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "estimated": {}}

    def describe(self) -> Description:
        return Description(self._state(), self._warnings() + self._theta_warnings())

    def _theta_warnings(self) -> list[LearningWarning]:
        """Warn once no θ in the published confidence set is as short as `theta_bound`."""
        length, bound = float(np.linalg.norm(self._theta)), self.settings.theta_bound
        if length <= bound:
            return []
        if length - self._published_radius() * self._gram.norms(self._theta[None] / length)[0] <= bound:
            return []
        message = (
            f"The estimated parameter vector has length {length:.3g}, but `theta_bound` is {bound:.3g}, so "
            "the policy explores too little. Start again with a larger bound, or use the `auto` policy."
        )
        return [LearningWarning("theta_bound_exceeded", message)]


class MomentPolicy(OptimisticPolicy[MomentSettings]):
    """A linear policy that is told a moment bound and a horizon."""

    settings_type = MomentSettings

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        return {
            "moment_order": facts.moment_order,
            "moment_bound": facts.raw_moment,
            "horizon": facts.horizon,
            "theta_bound": facts.theta_bound,
        }

    def _growth(self) -> float:
        return growth(self._points, self.settings.moment_order)

    def _warnings(self) -> list[LearningWarning]:
        return [
            *self._moment.warnings("moment_bound", self.settings.moment_bound),
            *horizon_warnings(self._observations, self.settings.horizon),
        ]
