"""The default policy: it needs no parameters, and takes payoffs in any unit."""

import math
import weakref
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from hbalgo.auto.model import Model
from hbalgo.auto.predict import Comparison, compare
from hbalgo.offer import ArmSet, Floats, Observation, Offer
from hbalgo.policy import Description, Policy, Problem, Snapshot
from hbalgo.settings import Settings, setting

# How much less than their summed weight a crowd of challengers gets: 0 is all of it, 1 that of the strongest.
CROWDING = 0.5
# The share of traffic spread evenly is this over the square root of the number of observations.
FLOOR = 0.1
PROVING_FLOOR = 0.05
_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class AutoSettings(Settings):
    half_life: float | None = setting(
        "Observations after which an observation counts half. Leave it out if payoffs do not drift.",
        default=None,
        ge=1,
        le=1e12,
    )
    min_probability: float | None = setting(
        "The least probability of each offered arm, capped at 1/K. By default it shrinks over time.",
        default=None,
        ge=0,
        le=1,
    )
    aim: Literal["earn", "prove"] = setting(
        "`earn` seeks the most payoff. `prove` spends traffic on naming the winner soon.", default="earn"
    )


class _Answer(NamedTuple):
    arms: "weakref.ref[ArmSet]"
    changes: int
    shares: Floats


class Auto(Policy[AutoSettings]):
    """Plays the arm with the best estimated mean, and each other arm as often as it may be the better one."""

    name = "auto"
    settings_type = AutoSettings
    uses_features = True
    uses_context = True

    def __init__(self, settings: AutoSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self._model = Model(problem.dimension or 0, settings.half_life)
        self._last: _Answer | None = None

    def probabilities(self, offer: Offer, rng: np.random.Generator) -> Floats:
        count = len(offer.arms)
        if not self._model.fit.ready:
            return np.full(count, 1 / count)
        floor = self._floor(count)
        return self._shares(offer) * (1 - count * floor) + floor

    def _shares(self, offer: Offer) -> Floats:
        last, changes = self._last, self._model.changes
        if last and last.changes == changes and last.arms() is offer.arms and not offer.context:
            return last.shares
        shares = (_top_two if self.settings.aim == "prove" else _shares)(compare(self._model, offer))
        if not offer.context:
            self._last = _Answer(weakref.ref(offer.arms), changes, shares)
        return shares

    def _floor(self, count: int) -> float:
        if self.settings.min_probability is not None:
            return min(self.settings.min_probability, 1 / count)
        if self.settings.aim == "prove":
            return PROVING_FLOOR / count
        remembered = min(self._model.observations, self.settings.half_life or math.inf)
        return FLOOR / math.sqrt(remembered) / count

    def update(self, observation: Observation) -> None:
        payoff = self.problem.sign * observation.payoff
        self._model.learn(observation.offer, observation.index, payoff, observation.slot)

    def snapshot(self) -> Snapshot:
        return Snapshot(_FORMAT, self._model.save())

    def restore(self, snapshot: Snapshot) -> None:
        self._model.load(snapshot.arrays_in_format(_FORMAT))
        self._last = None

    def describe(self) -> Description:
        model, fit = self._model, self._model.fit
        state: dict[str, Any] = {
            "observations": model.observations,
            "fitted_observations": model.fitted,
            "terms": model.vocabulary.used - 1,
            "light_terms": model.vocabulary.light_terms,
            "usual_payoff": self.problem.sign * fit.usual,
            "clip_level": fit.clip,
            "fence": fit.fence,
            "body_noise": math.sqrt(fit.noise[0]),
            "tail_noise": math.sqrt(fit.noise[1]),
        }
        if model.dimension:
            theta = fit.effects[1 : 1 + model.dimension] if fit.ready else np.zeros(model.dimension)
            state["theta"] = (self.problem.sign * theta).tolist()
        return Description(state)


def _shares(comparison: Comparison) -> Floats:
    """A challenger weighs exp(-z²) against the leader's 1, with z its gap in standard deviations."""
    gaps, variances, _ = comparison
    weights = np.exp(-gaps * gaps / np.maximum(variances, 1e-200))
    leaders = gaps == 0
    weights[leaders] = 0
    crowd = weights.sum()
    if crowd > 1e-100:
        weights *= (weights.max() / crowd) ** CROWDING
    weights[leaders] = 1
    shares: Floats = weights / weights.sum()
    return shares


def _top_two(comparison: Comparison) -> Floats:
    """Half to the leader, and half to the challengers by how likely each is to beat it."""
    leaders = comparison.gaps == 0
    shares: Floats = leaders / leaders.sum()
    if leaders.sum() > 1 or leaders.all():
        return shares
    scores = np.where(leaders, np.inf, comparison.gaps**2 / np.maximum(2 * comparison.doubts, 1e-200))
    weights = np.exp(scores.min() - scores)
    shares += weights / weights.sum()
    return shares / 2
