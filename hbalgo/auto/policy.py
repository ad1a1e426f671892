"""The default policy: it needs no parameters, and takes payoffs in any unit."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.convert import convert
from hbalgo.auto.model import Model
from hbalgo.auto.predict import Predictor
from hbalgo.offer import Floats, Observation, Offer
from hbalgo.policy import Description, LearningWarning, Policy, Problem, Snapshot
from hbalgo.settings import Settings, setting

_FORMAT = 2


@dataclass(frozen=True, kw_only=True)
class AutoSettings(Settings):
    half_life: float | None = setting(
        "Observations after which an observation counts half. Without it, a change must be noticed first.",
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


class Auto(Policy[AutoSettings]):
    """Plays the arm with the best estimated mean, and each other arm as often as it may be the better one."""

    name = "auto"
    revision = 2
    settings_type = AutoSettings
    uses_features = True
    uses_context = True

    def __init__(self, settings: AutoSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self._model = Model(problem.dimension or 0, settings.half_life)
        self._predictor: Predictor | None = None

    def probabilities(self, offer: Offer, rng: np.random.Generator) -> Floats:
        model, count = self._model, len(offer.arms)
        if not model.shared.noise.ready:
            return np.full(count, 1 / count)
        predictor = self._predictor
        if predictor is None or predictor.fitted != model.fitted:
            predictor = self._predictor = Predictor(model, prove=self.settings.aim == "prove")
        floor = self._floor(count, predictor.unrest)
        return predictor.shares(offer) * (1 - count * floor) + floor

    def _floor(self, count: int, unrest: float) -> float:
        if self.settings.min_probability is not None:
            return min(self.settings.min_probability, 1 / count)
        if self.settings.aim == "prove":
            return c.PROVING_FLOOR / count
        shared = self._model.shared
        return (max(c.FLOOR / math.sqrt(max(shared.count, 1)), c.LEAST_FLOOR) + c.UNREST * unrest) / count

    def update(self, observation: Observation) -> None:
        self._model.learn(observation, self.problem.sign * observation.payoff)

    def snapshot(self) -> Snapshot:
        return Snapshot(_FORMAT, self._model.save())

    def restore(self, snapshot: Snapshot) -> None:
        model = Model(self._model.dimension, self.settings.half_life)
        if snapshot.format == 1:
            convert(snapshot.arrays, model)
        else:
            model.load(snapshot.arrays_in_format(_FORMAT))
        self._model, self._predictor = model, None

    def describe(self) -> Description:
        model, shared, noise = self._model, self._model.shared, self._model.shared.noise
        state: dict[str, Any] = {
            "observations": model.observations,
            "fitted_observations": model.fitted,
            "terms": len(shared.columns)
            - model.dimension
            + len(model.contexts.columns) * (1 + len(model.contexts.arms))
            + len(model.light),
            "light_terms": len(model.light),
            "usual_payoff": self.problem.sign * noise.usual,
            "clip_level": noise.clip,
            "fence": noise.fence,
            "body_noise": math.sqrt(shared.regression.variances[0]),
            "tail_noise": math.sqrt(shared.regression.variances[1]),
            "changes": model.change.alarms,
        }
        if model.dimension:
            theta = shared.regression.effects[: model.dimension] if noise.ready else np.zeros(model.dimension)
            state["theta"] = (self.problem.sign * theta).tolist()
        return Description(state, self._warnings())

    def _warnings(self) -> list[LearningWarning]:
        if not (forgotten := self._model.light.forgotten):
            return []
        message = (
            f"The features have more values and combinations than the {c.LIGHT_TERMS:,} that `auto` can "
            f"hold, so it forgot the {forgotten:,} that predicted least. Leave out features whose values "
            "rarely repeat, such as a user's id, or send shorter embeddings."
        )
        return [LearningWarning("capacity_exceeded", message)]
