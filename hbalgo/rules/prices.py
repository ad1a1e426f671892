"""Limits on a metric: its price, and what a deciding process needs to be told to find it."""

import math
from collections import defaultdict
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from hbalgo.auto.scorer import Scorer
from hbalgo.offer import Floats, Offer
from hbalgo.policy import Snapshot
from hbalgo.rules.members import Mask

_FORMAT = 1
# A dial from 0 to `_DEAREST` raises the price, to these multiples of the payoff that a unit of the metric
# comes with on average. From there to `TOP` it hands a rising share of decisions to the cheapest arms.
_FINEST, _HIGHEST = 1e-3, 30.0
_DEAREST = math.log1p(_HIGHEST / _FINEST)
START, TOP = math.log1p(1 / _FINEST), _DEAREST + 3


class Aim(NamedTuple):
    """For one rule, in the unit of the metric's scorer.

    Attributes:
        target: what a choice may cost on average.
        extra, horizon: what is added to that for so many choices, to make up for the past.
        allowance: what one process may spend before it asks again.
        dial: where a process starts its search for the price.
        worth: the mean size of the payoff over that of the metric.
    """

    target: float
    allowance: float = math.inf
    dial: float = START
    worth: float = 1.0
    extra: float = 0.0
    horizon: float = 0.0

    def after(self, choices: float) -> float:
        """The target, once a process has made so many under this aim."""
        return self.target + self.extra * (choices < self.horizon)

    def price(self, dial: float) -> float:
        return self.worth * _FINEST * math.expm1(min(max(dial, 0), _DEAREST))


def thrift(dial: float, has_beliefs: bool) -> float:
    """The share of decisions that go to the cheapest arms. Without beliefs that is all that a dial does."""
    low = _DEAREST if has_beliefs else 0
    return min(max((dial - low) / (TOP - low), 0), 1)


class Estimates(NamedTuple):
    """(K,) each arm's expected metric, and the variance of that estimate."""

    means: Floats
    variances: Floats

    def cheapest(self, among: Mask, spread: float) -> Mask:
        """With those that cannot be told from it, so that the policy still chooses among free arms.

        `spread` is how far arms' costs lie apart, in this offer or others.
        """
        least, close = self.means[among].min(), np.minimum(np.sqrt(self.variances), 0.05 * spread)
        cheapest: Mask = among & (self.means <= least + close)
        return cheapest


@dataclass(frozen=True)
class Guidance:
    """`aims` by a rule's index and `scorers` by metric. A metric has neither until a cost is reported."""

    aims: Mapping[int, Aim] = field(default_factory=dict)
    scorers: Mapping[str, Scorer] = field(default_factory=dict)

    @cached_property
    def _known(self) -> MutableMapping[Offer, dict[str, Estimates]]:
        return WeakKeyDictionary()

    def look_ahead(self, offers: Sequence[Offer]) -> None:
        """Estimate several offers' costs at once, which is quicker."""
        found: defaultdict[Offer, dict[str, Estimates]] = defaultdict(dict)
        for metric, scorer in self.scorers.items():
            for offer, means, variances in scorer.estimates(offers):
                found[offer][metric] = Estimates(means, variances)
        self._known.update(found)

    def estimates(self, offer: Offer) -> dict[str, Estimates]:
        """By metric."""
        if self.scorers and offer not in self._known:
            self.look_ahead([offer])
        return self._known[offer] if self.scorers else {}

    def snapshot(self) -> Snapshot:
        aims = np.array([(index, *aim) for index, aim in self.aims.items()], np.float64)
        arrays = {"aims": aims, "metrics": np.array(list(self.scorers), np.str_)}
        for place, scorer in enumerate(self.scorers.values()):
            own = scorer.snapshot()
            arrays[f"{place}"] = np.array(own.format)
            arrays |= {f"{place}.{name}": array for name, array in own.arrays.items()}
        return Snapshot(_FORMAT, arrays)

    @classmethod
    def restore(cls, snapshot: Snapshot) -> Self:
        arrays, scorers = snapshot.arrays_in_format(_FORMAT), {}
        for place, metric in enumerate(arrays["metrics"].tolist()):
            own = {name.partition(".")[2]: arrays[name] for name in arrays if name.startswith(f"{place}.")}
            scorers[metric] = Scorer.restore(Snapshot(int(arrays[f"{place}"]), own))
        return cls({int(index): Aim(*aim) for index, *aim in arrays["aims"].tolist()}, scorers)
