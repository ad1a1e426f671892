"""What a fixed arm or another policy would have earned on a log, from the logged probabilities."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hbalgo.errors import InvalidInput
from hbalgo.offer import Floats, Observation, Offer
from hbalgo.policy import LearningWarning, Policy
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS, Interval, Pool
from hbalgo.statistics.moments import SMALLEST_PROBABILITY, Estimate, weighted_mean, with_values
from hbalgo.statistics.payoff_model import PayoffModel
from hbalgo.statistics.sketch import Sample, compress

Estimator = Literal["ips", "snips", "doubly_robust"]

_BLOCK = 2500
# The share of the target's choices that the log may be unable to show.
_MOST_UNSUPPORTED = 0.1
_WITHHELD = {
    "few_observations": f"the effective sample size is below {FEWEST_OBSERVATIONS}",
    "rare_payoffs": "too few payoffs differ from the usual one",
    "heavy_tail": "the payoffs' tail is too heavy for this many observations",
    "poor_overlap": "the log seldom chose what the target would",
}


class UnusableLog(InvalidInput):
    """The log cannot answer the question. `code` is stable."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class OffPolicyEstimate:
    """The target's mean payoff."""

    estimator: Estimator
    value: float
    interval: Interval | None


@dataclass(frozen=True)
class Evaluation:
    """`logged_mean` is what the log earned on the same `observations`."""

    estimates: list[OffPolicyEstimate]
    effective_sample_size: float
    observations: int
    logged_mean: float
    warnings: list[LearningWarning]


class Evaluator:
    """Takes a log in order, in bounded space. The target and the model meet a row before they learn it."""

    def __init__(self, target: str | Policy[Any]) -> None:
        """`target` is an arm's id, or a policy that has learned nothing."""
        self._target = target
        self._rng = np.random.default_rng(0)
        self._model = PayoffModel()
        self._rows: list[tuple[float, float, float, float]] = []
        # Of the logged payoffs, the IPS terms, the target's payoffs, the doubly robust terms and the weights.
        self._moments = np.zeros((5, 3, 3))
        self._sketch = np.zeros((0, 4))
        self._first_slots = self._no_probability = self._not_offered = 0
        self._unsupported = self._largest_weight = 0.0

    def add(self, observation: Observation, weight: float = 1.0) -> None:
        """`weight` is how many events the row stands for, in a log that kept only a sample of them.

        Raises `InvalidInput` if the target cannot take the offer.
        """
        if not isinstance(self._target, str):
            self._target.check_offer(observation.offer)
        if observation.slot == 0:
            self._first_slots += 1
            predicted = self._model.predict(observation.offer)
            if observation.probability is None:
                self._no_probability += 1
            else:
                self._score(
                    observation, max(observation.probability, SMALLEST_PROBABILITY), predicted, weight
                )
            self._model.update(observation, float(predicted[observation.index]))
        if not isinstance(self._target, str) and observation.probability is not None:
            self._target.check_observation(observation)
            self._target.update(observation)

    def result(self) -> Evaluation:
        """Raises `UnusableLog` if the log lacks probabilities or support."""
        self._fold()
        logged, ips, snips, doubly_robust, weight = map(weighted_mean, self._moments)
        if logged is None or ips is None or doubly_robust is None or weight is None:
            raise self._nothing_scored()
        if snips is None:
            raise UnusableLog("no_support", f"{self._field}: the log never chose {self._choices}")
        self._check_support(weight)

        payoffs = Sample(self._sketch[:, 1], self._sketch[:, 2])
        pool = Pool(payoffs, payoffs.about(payoffs.median()))
        named: dict[Estimator, Estimate] = {"ips": ips, "snips": snips, "doubly_robust": doubly_robust}
        estimates, withheld = [], None
        for estimator, estimate in named.items():
            # Few rows carry the weight, so the error is no better known than from that many.
            interval = pool.fixed(estimate._replace(size=snips.size), weight.mean)
            if isinstance(interval, str):
                withheld = _WITHHELD[interval]
            shown = None if isinstance(interval, str) else interval
            estimates.append(OffPolicyEstimate(estimator, estimate.mean, shown))
        warnings = self._warnings(snips.size, weight, withheld)
        return Evaluation(estimates, snips.size, int(self._moments[0, 0, 0]), logged.mean, warnings)

    @property
    def _unsupported_share(self) -> float:
        return self._unsupported / float(self._moments[0, 1, 0])

    @property
    def _field(self) -> str:
        return "arm" if isinstance(self._target, str) else "policy"

    @property
    def _choices(self) -> str:
        return repr(self._target) if isinstance(self._target, str) else "what this policy would"

    def _score(self, observation: Observation, probability: float, predicted: Floats, events: float) -> None:
        offer, index = observation.offer, observation.index
        # An imported row that names no offer holds only its own arm, though it had a choice.
        offer_unknown = len(offer.arms) == 1 and probability < 1
        if not isinstance(self._target, str):
            if offer_unknown:
                raise UnusableLog(
                    "no_offers",
                    "policy: the log does not say which arms were offered; evaluate an `arm`, or import the "
                    "log with `offered` or into an experiment that has `arms`",
                )
            probabilities = self._target.probabilities(offer, self._rng)
            chance, expected = float(probabilities[index]), float(probabilities @ predicted)
        elif offer_unknown:
            predicted = self._model.predict(Offer([self._target], offer.context))
            chance, expected = float(observation.arm == self._target), float(predicted[0])
        elif (place := offer.arms.index.get(self._target)) is not None:
            chance, expected = float(place == index), float(predicted[place])
        else:
            self._not_offered += 1
            return
        # The other arms had no chance at all.
        if probability == 1:
            self._unsupported += events * (1 - chance)
        weight = chance / probability
        correction = weight * (observation.payoff - float(predicted[index]))
        self._rows.append((observation.payoff, weight, expected + correction, events))
        if len(self._rows) == _BLOCK:
            self._fold()

    def _fold(self) -> None:
        if not self._rows:
            return
        payoffs, weights, doubly_robust, events = np.array(self._rows).T
        ones = np.ones(len(payoffs))
        series = (payoffs, 1), (weights * payoffs, 1), (payoffs, weights), (doubly_robust, 1), (weights, 1)
        for place, (values, by) in enumerate(series):
            self._moments[place] = with_values(self._moments[place], values, by * events)
        self._sketch = compress(np.vstack([self._sketch, np.stack([0 * ones, payoffs, ones, ones], axis=1)]))
        self._largest_weight = max(self._largest_weight, float(weights.max()))
        self._rows = []

    def _nothing_scored(self) -> UnusableLog:
        if not self._first_slots:
            return UnusableLog(
                "no_observations", "the log has no observations yet; send feedback, or import a past log"
            )
        if self._not_offered:
            return UnusableLog("no_support", f"arm: the log never offered {self._choices}; check the id")
        return UnusableLog(
            "no_probabilities",
            "the log has no probabilities, so nothing corrects for how its arms were chosen; "
            "import it with a `probability` column",
        )

    def _check_support(self, weight: Estimate) -> None:
        """Weights average 1 if the log could make every choice that the target would."""
        shortfall = 1 - weight.mean
        by_chance = 4 * weight.error + 10 * self._largest_weight / weight.size
        missing = max(self._unsupported_share, shortfall if shortfall > by_chance else 0)
        if missing > _MOST_UNSUPPORTED:
            raise UnusableLog(
                "no_support",
                f"{self._field}: the log lacks support: in about {missing:.0%} of its decisions it had next "
                f"to no chance of choosing {self._choices}; log under a policy that explores, such as `auto` "
                "with `min_probability`",
            )

    def _warnings(self, size: float, weight: Estimate, withheld: str | None) -> list[LearningWarning]:
        found = {
            "missing_probabilities": self._no_probability
            and f"Observations with no probability were left out: {self._no_probability:,}.",
            "arm_not_always_offered": self._not_offered
            and f"Observations that did not offer this arm were left out: {self._not_offered:,}.",
            "partial_support": self._unsupported_share > 0.01
            and f"In {self._unsupported_share:.0%} of its decisions the log had no chance of "
            "choosing what the target would. The estimates say nothing of those.",
            "small_effective_sample": size < max(100, weight.size / 100)
            and f"The {self._moments[0, 0, 0]:,.0f} observations are worth only {size:,.0f} for this target, "
            "so the estimates are rough.",
            "weights_off": abs(weight.mean - 1) > max(0.2, 3 * weight.error)
            and f"The importance weights average {weight.mean:.2g}, not 1: probabilities are wrong or very "
            "small, or feedback is missing more for some arms. Trust `ips` least.",
            "no_interval": withheld and f"No interval is given, because {withheld}.",
        }
        return [LearningWarning(code, message) for code, message in found.items() if isinstance(message, str)]
