"""What the Tsallis family shares: follow the regularised leader, on importance-weighted losses."""

import math
from abc import abstractmethod
from dataclasses import astuple, dataclass
from typing import Any, TypeVar

import numpy as np

from hbalgo.errors import InvalidInput
from hbalgo.exploring import loses_half_of_random
from hbalgo.facts import Facts
from hbalgo.finite.cumulative_losses import CumulativeLosses
from hbalgo.offer import MAX_PAYOFF, Floats, Observation, Offer
from hbalgo.policy import Arrays, Description, LearningWarning, Policy, Problem, Snapshot
from hbalgo.settings import Settings, setting

# No arm's probability is below this, and no importance weight above its inverse.
SMALLEST_PROBABILITY = 1e-30

_NEWTON_STEPS = 50
_RECENT_ROUNDS = 200
_FEWEST_TO_WARN = 100
_MANY_SKIPPED = 0.3


def leader_distribution(gaps: Floats, order: float) -> Floats:
    """x_i = (z + gap_i)^(−α/(α−1)) with the z that makes Σ x = 1. The least of the gaps is 0.

    Newton's method runs on (Σ x)^(−(α−1)/α), which is concave and nearly linear in z, so from z = 1 it
    climbs to the root in a few steps. It works on z − 1, which is tiny when α is near 1.
    """
    power = order / (order - 1)
    for _ in range(_NEWTON_STEPS):
        weights: Floats = np.exp(-power * np.log1p(gaps))
        total = float(weights.sum())
        if total < 1 + 1e-13:
            break
        gaps = gaps + math.expm1(math.log(total) / power) * total / float((weights / (1 + gaps)).sum())
    return np.maximum(weights / total, SMALLEST_PROBABILITY)


def skipping_constant(order: float) -> float:
    """Θ_α = 1 − 2^(−(α−1)/(2α−1))."""
    return -math.expm1(-math.log(2) * (order - 1) / (2 * order - 1))


@dataclass(frozen=True, kw_only=True)
class LossSettings(Settings):
    payoff_ceiling: float | None = setting(
        "Required under `maximize`, where the loss is this minus the payoff. Unused under `minimize`.",
        default=None,
        ge=-MAX_PAYOFF,
        le=MAX_PAYOFF,
    )


@dataclass
class _Tally:
    rounds: int = 0
    skipped: int = 0
    negative_losses: int = 0
    recently_skipped: float = 0.0


S = TypeVar("S", bound=LossSettings)


class TsallisPolicy(Policy[S]):
    """A subclass gives the learning rate. A round is an observation of a first slot."""

    # α, and what to do when too many losses are skipped.
    _order = 2.0
    _remedy = "start again with a larger `loss_scale`, or use `auto`"

    def __init__(self, settings: S, problem: Problem) -> None:
        if problem.goal == "maximize" and settings.payoff_ceiling is None:
            raise InvalidInput(
                f"payoff_ceiling: required by {self.name} under goal maximize. It learns from the loss "
                "payoff_ceiling - payoff; on negated payoffs it locks in on whichever arm it plays first, "
                "even the worst. Give the largest payoff possible or, if there is none, use the `auto` policy"
            )
        super().__init__(settings, problem)
        self._losses = CumulativeLosses()
        self._tally = _Tally()

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        return {} if facts.payoff_ceiling is None else {"payoff_ceiling": facts.payoff_ceiling}

    @abstractmethod
    def _inverse_rate(self) -> float:
        """1/η in the coming round."""

    def _loss(self, payoff: float) -> float:
        ceiling = self.settings.payoff_ceiling
        return payoff if self.problem.goal == "minimize" or ceiling is None else ceiling - payoff

    def _weigh(self, loss: float, probability: float, offered: int) -> bool:
        """Take note of a round's loss, and say whether it is learned or skipped."""
        threshold = skipping_constant(self._order) * math.pow(probability, 1 / self._order)
        return abs(loss) <= threshold * self._inverse_rate()

    def check_observation(self, observation: Observation) -> None:
        super().check_observation(observation)
        if observation.probability is None and observation.slot == 0:
            raise InvalidInput(
                f"probability: required by {self.name}, which weights each loss by the probability "
                "that its arm was chosen with"
            )

    def probabilities(self, offer: Offer, rng: np.random.Generator) -> Floats:
        losses = self._losses.of(offer.arms)
        return leader_distribution((losses - losses.min()) / self._inverse_rate(), self._order)

    def update(self, observation: Observation) -> None:
        if observation.slot > 0 or observation.probability is None:
            return
        arms, tally = observation.offer.arms, self._tally
        loss = self._loss(float(observation.payoff))
        probability = max(float(observation.probability), SMALLEST_PROBABILITY)
        skipped = not self._weigh(loss, probability, len(arms))
        tally.rounds += 1
        tally.skipped += skipped
        tally.negative_losses += loss < 0
        tally.recently_skipped += (skipped - tally.recently_skipped) / min(tally.rounds, _RECENT_ROUNDS)
        self._losses.add(arms, observation.index, 0.0 if skipped else loss / probability, tally.rounds)

    def is_mostly_exploring(self) -> bool:
        gaps = self._losses.gaps_of_latest()
        return loses_half_of_random(leader_distribution(gaps / self._inverse_rate(), self._order), gaps)

    def _arrays(self) -> Arrays:
        return {**self._losses.arrays(), "tally": np.array(astuple(self._tally))}

    def _restore(self, arrays: Arrays) -> None:
        self._losses.restore(arrays)
        rounds, skipped, negative_losses, recently_skipped = arrays["tally"].tolist()
        self._tally = _Tally(int(rounds), int(skipped), int(negative_losses), recently_skipped)

    def snapshot(self) -> Snapshot:
        return Snapshot(1, self._arrays())

    def restore(self, snapshot: Snapshot) -> None:
        self._restore(snapshot.arrays_in_format(1))

    def _state(self) -> dict[str, Any]:
        return {
            "cumulative_losses": self._losses.by_arm(),
            "learning_rate": 1 / self._inverse_rate(),
            "rounds": self._tally.rounds,
            "skipped": self._tally.skipped,
            "estimated": {},
        }

    def _warnings(self) -> list[LearningWarning]:
        tally, warnings = self._tally, []
        if tally.rounds >= _FEWEST_TO_WARN and tally.recently_skipped > _MANY_SKIPPED:
            message = (
                f"{tally.recently_skipped:.0%} of recent losses were skipped as too large. A skipped loss "
                "counts as 0, which favours the worst arms. That is usual in the first 25 observations per "
                f"arm; if it lasts, {self._remedy}."
            )
            warnings.append(LearningWarning("many_losses_skipped", message))
        if tally.negative_losses and self.problem.goal == "maximize":
            message = (
                f"{tally.negative_losses:,} of {tally.rounds:,} payoffs were above `payoff_ceiling`. The "
                "policy carries on, but may lock in on a worse arm. Use `auto` for payoffs with no ceiling."
            )
            warnings.append(LearningWarning("payoff_ceiling_exceeded", message))
        return warnings

    def describe(self) -> Description:
        return Description(self._state(), self._warnings())
