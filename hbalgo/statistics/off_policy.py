"""What a target would have earned on a log, from the logged probabilities.

Each slot is estimated by itself, and a decision is worth the sum of its slots.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from hbalgo.errors import InvalidInput
from hbalgo.offer import Floats, Observation, Offer
from hbalgo.policy import LearningWarning, Policy
from hbalgo.rules import Rule
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS, Interval, Pool
from hbalgo.statistics.moments import SMALLEST_PROBABILITY, Estimate, weighted_mean, with_values
from hbalgo.statistics.payoff_model import PayoffModel
from hbalgo.statistics.sketch import Sample, compress
from hbalgo.statistics.targets import Blindfold, Ranking, Replay, Target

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
_LEFT_OUT = {
    "missing_probabilities": "with no probability",
    "missing_scores": "with no scores",
    "arm_not_always_offered": "that did not offer this arm for the first slot",
}
_SEPARATE_SLOTS = (
    "A decision is worth the sum of its slots. A choice's payoff is taken to depend on its arm, its slot and "
    "the offer, and not on which arms fill the other slots."
)
_FIRST_SLOT = "A fixed arm is valued in the first slot alone, whatever fills the others."


class UnusableLog(InvalidInput):
    """The log cannot answer the question. `code` is stable."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class OffPolicyEstimate:
    """The target's mean payoff for each decision."""

    estimator: Estimator
    value: float
    interval: Interval | None


@dataclass(frozen=True)
class Evaluation:
    """`logged_mean` is what the log earned on the same `observations`, for each decision.

    `slots` is how many were valued. `assumption` is set if the log has several.
    """

    estimates: list[OffPolicyEstimate]
    effective_sample_size: float
    observations: int
    logged_mean: float
    slots: int
    assumption: str | None
    warnings: list[LearningWarning]


class _Means(NamedTuple):
    """Over the rows of one slot. `snips` is None if the log never chose what the target would."""

    logged: Estimate
    ips: Estimate
    snips: Estimate | None
    doubly_robust: Estimate
    weight: Estimate


class _Tally:
    """The moments of rows of a payoff, an importance weight, a doubly robust term and a count of events."""

    def __init__(self) -> None:
        self._moments = np.zeros((len(_Means._fields), 3, 3))

    def add(self, rows: Floats) -> None:
        payoffs, weights, doubly_robust, events = rows.T
        series = (payoffs, 1), (weights * payoffs, 1), (payoffs, weights), (doubly_robust, 1), (weights, 1)
        for place, (values, by) in enumerate(series):
            self._moments[place] = with_values(self._moments[place], values, by * events)

    @property
    def rows(self) -> int:
        return int(self._moments[0, 0, 0])

    @property
    def events(self) -> float:
        return float(self._moments[0, 1, 0])

    def means(self) -> _Means:
        return _Means._make(map(weighted_mean, self._moments))


class Evaluator:
    """Takes a log in order, in bounded space. The target and the model meet a decision, then learn it."""

    def __init__(
        self,
        target: Target,
        without: Collection[str] = (),
        rules: Sequence[Rule] = (),
        dimension: int | None = None,
    ) -> None:
        """`target` is an arm's id, a `Ranking`, or a policy that has learned nothing.

        The policy never sees the features that `without` names. Every target keeps the offers' pins and
        exclusions, and all but a fixed arm the `rules` too. `dimension` is that of the arms' vectors.
        """
        self._target = target
        self._blindfold = Blindfold(without)
        self._replay = Replay(() if isinstance(target, str) else rules, dimension)
        self._most_slots = 1
        self._model = PayoffModel()
        # Of the decision at hand: its id, its rows, and the target's probabilities for its first slots.
        self._decision: str | None = None
        self._unlearned: list[tuple[Observation, Observation]] = []
        self._offered: tuple[str, ...] = ()
        self._chances: list[Floats] = []
        self._rows: list[tuple[int, float, float, float, float]] = []
        self._slots: defaultdict[int, _Tally] = defaultdict(_Tally)
        self._all = _Tally()
        self._sketch = np.zeros((0, 4))
        # By the code of the warning.
        self._left_out: Counter[str] = Counter()
        self._has_later_slots = False
        self._unsupported = self._largest_weight = 0.0

    def add(
        self,
        observation: Observation,
        weight: float = 1.0,
        decision: str | None = None,
        earlier: Mapping[int, float] | None = None,
        survival: Sequence[float] = (),
        metrics: Mapping[str, float] | None = None,
    ) -> None:
        """Raises `InvalidInput` if the target cannot take the offer.

        `weight` is how many events the row stands for, in a log that kept only a sample of them. `decision`
        is its decision's id, and `earlier` the logged probabilities of that decision's choices, by slot.
        `survival` is that of its `Ruling`.
        """
        if decision is None or decision != self._decision:
            self._learn()
            self._decision = decision
        shown = self._blindfold(observation)
        if isinstance(self._target, Policy):
            self._target.check_offer(shown.offer)
            if observation.probability is not None:
                self._target.check_observation(shown)
        self._unlearned.append((observation, shown))
        self._has_later_slots |= observation.slot > 0
        self._most_slots = max(self._most_slots, observation.slot + 1)
        if observation.slot >= (1 if isinstance(self._target, str) else len(observation.offer.arms)):
            return
        if observation.probability is None:
            self._left_out["missing_probabilities"] += 1
        elif isinstance(self._target, Ranking) and not observation.offer.scores:
            self._left_out["missing_scores"] += 1
        else:
            if observation.slot < len(survival):
                probability, count = observation.probability * survival[observation.slot], len(survival)
            else:
                probability = _reaching(observation, observation.probability, earlier or {})
                count = self._most_slots
            probability = max(probability, SMALLEST_PROBABILITY)
            self._score(observation, shown.offer, count, probability, weight, metrics or {})

    def result(self) -> Evaluation:
        """Raises `UnusableLog` if the log lacks probabilities or support."""
        self._fold()
        if not self._all.rows:
            raise self._nothing_scored()
        whole = self._all.means()
        if whole.snips is None:
            raise UnusableLog("no_support", f"{self._field}: the log never chose {self._choices}")
        self._check_support(whole.weight)

        payoffs = Sample(self._sketch[:, 1], self._sketch[:, 2])
        pool = Pool(payoffs, payoffs.about(payoffs.median()))
        decisions = max(tally.events for tally in self._slots.values())
        shares = np.array([tally.events / decisions for tally in self._slots.values()])
        slots = [tally.means() for tally in self._slots.values()]
        estimators: dict[Estimator, list[Estimate]] = {
            "ips": [slot.ips for slot in slots],
            "snips": [slot.snips or slot.doubly_robust for slot in slots],
            "doubly_robust": [slot.doubly_robust for slot in slots],
        }
        estimates, withheld = [], None
        for estimator, parts in estimators.items():
            # Few rows carry the weight, so the error is no better known than from that many.
            intervals = [
                pool.fixed(part._replace(size=slot.snips.size if slot.snips else 0), slot.weight.mean)
                for part, slot in zip(parts, slots, strict=True)
            ]
            reason = next((each for each in intervals if isinstance(each, str)), None)
            withheld = _WITHHELD[reason] if reason else withheld
            # Adding the ends holds however one decision's payoffs go together.
            interval = None if reason else tuple((shares @ np.array(intervals)).tolist())
            value = float(shares @ [part.mean for part in parts])
            estimates.append(OffPolicyEstimate(estimator, value, interval))
        assumption = _FIRST_SLOT if isinstance(self._target, str) else _SEPARATE_SLOTS
        return Evaluation(
            estimates,
            effective_sample_size=whole.snips.size,
            observations=self._all.rows,
            logged_mean=float(shares @ [slot.logged.mean for slot in slots]),
            slots=len(slots),
            assumption=assumption if self._has_later_slots else None,
            warnings=self._warnings(whole.snips.size, whole.weight, withheld),
        )

    @property
    def _unsupported_share(self) -> float:
        return self._unsupported / self._all.events

    @property
    def _field(self) -> str:
        return "arm" if isinstance(self._target, str) else "policy" if self._learns else "scores"

    @property
    def _choices(self) -> str:
        if isinstance(self._target, str):
            return repr(self._target)
        return "what this policy would" if self._learns else "what the scores rank first"

    @property
    def _learns(self) -> bool:
        return isinstance(self._target, Policy)

    def _learn(self) -> None:
        for observation, shown in self._unlearned:
            if not (observation.slot and isinstance(self._target, str)):
                self._model.update(observation)
            if isinstance(self._target, Policy) and observation.probability is not None:
                self._target.update(shown)
        self._unlearned, self._offered = [], ()

    def _score(
        self,
        observation: Observation,
        shown: Offer,
        count: int,
        probability: float,
        events: float,
        metrics: Mapping[str, float],
    ) -> None:
        offer, index, slot = observation.offer, observation.index, observation.slot
        # An imported row that names no offer holds only its own arm, though it had a choice.
        offer_unknown = len(offer.arms) == 1 and probability < 1
        predicted = self._model.predict(offer, slot)
        if not isinstance(self._target, str):
            if offer_unknown:
                raise UnusableLog(
                    "no_offers",
                    f"{self._field}: the log does not say which arms were offered; evaluate an `arm`, or "
                    "import the log with `offered` or into an experiment that has `arms`",
                )
            # The rows of an imported decision need not agree on its offer.
            if offer.arms.ids != self._offered or slot >= len(self._chances):
                count = max(count, max(offer.pins, default=0) + 1)
                self._offered = offer.arms.ids
                self._chances = self._replay.slots(self._target, observation, shown, count)
            chance, expected = float(self._chances[slot][index]), float(self._chances[slot] @ predicted)
            self._replay.charge(observation, metrics, self._chances[slot], chance / probability)
        elif offer_unknown:
            predicted = self._model.predict(Offer([self._target], offer.context), slot)
            chance, expected = float(observation.arm == self._target), float(predicted[0])
        elif (place := _first_place(offer, self._target)) is not None:
            chance, expected = float(place == index), float(predicted[place])
        else:
            self._left_out["arm_not_always_offered"] += 1
            return
        # The other arms had no chance at all.
        if probability == 1:
            self._unsupported += events * (1 - chance)
        weight = chance / probability
        correction = weight * (observation.payoff - float(predicted[index]))
        self._rows.append((slot, observation.payoff, weight, expected + correction, events))
        if len(self._rows) == _BLOCK:
            self._fold()

    def _fold(self) -> None:
        if not self._rows:
            return
        block = np.array(self._rows)
        slots, rows, ones = block[:, 0].astype(int), block[:, 1:], np.ones(len(block))
        self._all.add(rows)
        for slot in np.unique(slots).tolist():
            self._slots[slot].add(rows[slots == slot])
        self._sketch = compress(
            np.vstack([self._sketch, np.stack([0 * ones, rows[:, 0], ones, ones], axis=1)])
        )
        self._largest_weight = max(self._largest_weight, float(rows[:, 1].max()))
        self._rows = []

    def _nothing_scored(self) -> UnusableLog:
        if self._left_out["arm_not_always_offered"]:
            return UnusableLog("no_support", f"arm: the log never offered {self._choices}; check the id")
        if self._left_out["missing_scores"]:
            return UnusableLog("no_scores", "scores: no offer in the log has any; send `scores` with selects")
        if self._left_out["missing_probabilities"]:
            return UnusableLog(
                "no_probabilities",
                "the log has no probabilities, so nothing corrects for how its arms were chosen; "
                "import it with a `probability` column",
            )
        return UnusableLog(
            "no_observations", "the log has no observations yet; send feedback, or import a past log"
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
            **{
                code: f"Observations {_LEFT_OUT[code]} were left out: {count:,}."
                for code, count in self._left_out.items()
            },
            "unknown_feature": self._blindfold.unseen
            and f"No offer has {', '.join(map(repr, sorted(self._blindfold.unseen)))}, so leaving that out "
            "changes nothing. Check the spelling.",
            "partial_support": self._unsupported_share > 0.01
            and f"In {self._unsupported_share:.0%} of its decisions the log had no chance of "
            "choosing what the target would. The estimates say nothing of those.",
            "small_effective_sample": size < max(100, weight.size / 100)
            and f"The {self._all.rows:,} observations are worth only {size:,.0f} for this target, "
            "so the estimates are rough.",
            "weights_off": abs(weight.mean - 1) > max(0.2, 3 * weight.error)
            and f"The importance weights average {weight.mean:.2g}, not 1: probabilities are wrong or very "
            "small, or feedback is missing more for some arms. Trust `ips` least.",
            "no_interval": withheld and f"No interval is given, because {withheld}.",
        }
        return [LearningWarning(code, message) for code, message in found.items() if isinstance(message, str)]


def _first_place(offer: Offer, arm: str) -> int | None:
    """Of the arm that fills the first slot if `arm` is asked for. None if that is not known."""
    is_barred = arm in offer.excluded or arm in offer.pins.values()
    return offer.arms.index.get(offer.pins.get(0, "" if is_barred else arm))


def _reaching(observation: Observation, probability: float, earlier: Mapping[int, float]) -> float:
    """The logged probability, times the chance that the slots before it left this arm alone.

    The log has only the chosen arms' probabilities. Those of this arm follow from them if taking an arm
    away leaves the others in proportion. A slot that is not in the log counts as an even draw.
    """
    offer = observation.offer
    if observation.slot in offer.pins:
        return probability
    drawn = [slot for slot in range(observation.slot) if slot not in offer.pins]
    reaching, count = probability, len(offer.arms) - len(offer.excluded.union(offer.pins.values()))
    for before, slot in reversed(list(enumerate(drawn))):
        probability *= 1 - earlier.get(slot, 1 / max(count - before, 1))
        reaching *= 1 - probability
    return reaching
