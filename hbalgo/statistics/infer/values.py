"""Each arm's mean and interval, from its own payoffs, and what uniform choice would have earned."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hbalgo.offer import Floats
from hbalgo.statistics.infer.log import Log
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS, Hidden, Interval, Own, Pool, Withheld
from hbalgo.statistics.moments import Estimate, plain_mean, weighted_mean
from hbalgo.statistics.sketch import Sample, pooled

_NO_PAYOFFS = Sample(np.zeros(1), np.ones(1))


class Value(NamedTuple):
    mean: float | None = None
    robust_mean: float | None = None
    interval: Interval | None = None
    withheld: Withheld | None = None


class Values:
    """Weighted by 1 / probability, if the log is.

    Attributes:
        residuals: the payoffs' distances from their arm's median.
    """

    def __init__(self, log: Log) -> None:
        self._log, digest = log, log.digest
        tables = np.split(digest.sketch, digest.sketch[:, 0].searchsorted(np.arange(1, len(digest.moments))))
        samples = [Sample(table[:, 1], table[:, 2]) for table in tables]
        self.samples = dict(zip(digest.arms, samples[1:], strict=True))
        self._weights = [table[:, 3 if log.weighted else 2] for table in tables]
        self._own = [Own(sample) for sample in samples]
        samples = [sample for sample in samples if sample.size] or [_NO_PAYOFFS]
        self.residuals = pooled([sample.about(sample.median()) for sample in samples])
        self.pool = Pool(pooled(samples), self.residuals)

    @cached_property
    def of_arms(self) -> dict[str, Value]:
        return {arm: self._value(group, arm) for group, arm in enumerate(self.samples, 1)}

    def hidden(self, group: int, size: float, coverage: float, risk: float) -> Hidden | Withheld:
        """What an arm's payoffs may hide in a gap, given their effective number and their coverage there."""
        arm = self._log.digest.arms[group - 1]
        if (mean := self.of_arms[arm].mean) is None:
            return self.of_arms[arm].withheld or "poor_overlap"
        # A lucky weight mends the whole log's overlap, but not that of the stretches which count most.
        overlap = min(self._overlap(group, arm), coverage) if self._log.weighted else None
        return self.pool.hidden(Estimate(mean, 0, size), self._own[group], risk, overlap)

    def uniform(self) -> Value | None:
        """From all payoffs, weighted by 1 / (arms offered × probability)."""
        log, digest = self._log, self._log.digest
        if (estimate := weighted_mean(digest.uniform)) is None:
            return None
        offers = max(offered.weighted for offered in log.offered.values()) if log.complete else digest.size
        overlap = float(digest.uniform[1, 0]) / offers
        if _unsupported(estimate, overlap):
            return None
        estimate = digest.clusters.of_all().dependence({0: digest.size}).applied_to(estimate)
        interval = self.pool.sequence(estimate, Own(self.pool.payoffs), 1, overlap)
        return Value(estimate.mean, interval=None if isinstance(interval, str) else interval)

    def _overlap(self, group: int, arm: str) -> float:
        offered, digest = self._log.offered.get(arm), self._log.digest
        return float(digest.moments[group, 1, 0]) / (offered.weighted if offered else digest.size)

    def _value(self, group: int, arm: str) -> Value:
        digest, sample, overlap = self._log.digest, self.samples[arm], None
        estimate = (weighted_mean if self._log.weighted else plain_mean)(digest.moments[group])
        if estimate is None:
            return Value(withheld="no_probabilities")
        if self._log.weighted:
            overlap = self._overlap(group, arm)
            # A few huge weights leave nothing of the other payoffs.
            if estimate.size < min(FEWEST_OBSERVATIONS, sample.size / 20) or _unsupported(estimate, overlap):
                return Value(withheld="poor_overlap")
        estimate = estimate._replace(mean=within(sample, estimate.mean))
        estimate = digest.clusters.dependence({group: sample.size}).applied_to(estimate)
        interval = self.pool.sequence(estimate, self._own[group], len(self.samples), overlap)
        value = Value(estimate.mean, within(sample, _winsorised_mean(sample, self._weights[group])))
        return (
            value._replace(withheld=interval)
            if isinstance(interval, str)
            else value._replace(interval=interval)
        )


def within(sample: Sample, mean: float) -> float:
    """Rounding must not move the mean of equal payoffs."""
    return min(max(mean, float(sample.values[0])), float(sample.values[-1]))


def _unsupported(estimate: Estimate, overlap: float) -> bool:
    """Its weights add up to clearly less than the offers: it speaks only for some kinds of them."""
    return overlap * (1 + 3 / math.sqrt(estimate.size)) < 0.7


def _winsorised_mean(sample: Sample, weights: Floats) -> float:
    """The ⌈ln n⌉ most extreme payoffs at each end count as the next one; fewer, if few are unusual."""
    size = sample.size
    cut = min(math.ceil(math.log(size)), math.ceil(sample.unusual() / 10), (size - 1) // 2)
    clipped = sample.values.clip(sample.at_rank(cut + 1), sample.at_rank(size - cut))
    return float(np.average(clipped, weights=weights))
