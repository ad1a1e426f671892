"""What a summary shows: each arm's value and gap, the winner, the control, the lift and the tail."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hbalgo.facts import Goal
from hbalgo.offer import Floats
from hbalgo.policy import LearningWarning
from hbalgo.statistics.checks import Surplus, baseline_moved, surplus
from hbalgo.statistics.control import PAYOFF, VersusControl
from hbalgo.statistics.digest import MAX_ARMS
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS, Hidden, Interval, Own, Pool, Withheld
from hbalgo.statistics.metrics import MAX_METRICS
from hbalgo.statistics.moments import Estimate, plain_mean, weighted_mean
from hbalgo.statistics.race import chosen_lately, comparable, offered_lately
from hbalgo.statistics.sketch import Sample, pooled
from hbalgo.statistics.standings import Gap, Standings
from hbalgo.statistics.suggestions import suggest_parameters
from hbalgo.statistics.summary import Summary
from hbalgo.statistics.tails import Tail
from hbalgo.statistics.trends import SegmentLeader, Trend, segment_leaders, trend

_NO_PAYOFFS = Sample(np.zeros(1), np.ones(1))


@dataclass(frozen=True)
class ArmFinding:
    """`raw_mean` is the mean of the arm's payoffs. `mean` is its value, which may weight them."""

    arm: str
    observations: int = 0
    share: float = 0.0
    raw_mean: float | None = None
    mean: float | None = None
    robust_mean: float | None = None
    interval: Interval | None = None
    withheld: Withheld | None = "few_observations"
    gap: Gap | None = None


@dataclass(frozen=True)
class ArmMetric:
    arm: str
    mean: float


@dataclass(frozen=True)
class MetricFinding:
    metric: str
    goal: Goal | None
    arms: list[ArmMetric]
    versus_control: VersusControl | None


@dataclass(frozen=True)
class Lift:
    """The gain for each observation over uniform choice. Positive is better under either goal."""

    value: float
    interval: Interval | None
    uniform_mean: float


class Findings:
    """A reading of a summary as it stands. Later updates do not change it.

    Attributes:
        weighted: choices may have depended on something that also moves payoffs, so means are weighted by
            1 / probability.
        by_first_slots: there are later slots, and the means and the lift leave them out.
        complete: no arm was left out for lack of room.
        on_offer: the arms that compete for `leader` and `winner`.
        arms: best mean first.
        contrast: the policy's group against the control's.
        tail: of the payoffs' distances from their arm's median.
    """

    def __init__(
        self, summary: Summary, *, uses_context: bool, uses_features: bool, listed: Iterable[str] = ()
    ) -> None:
        """The flags are the policy's. Arms that are `listed` appear even if they were never offered.

        Any of the problem's own arms that such a list leaves out has been withdrawn.
        """
        listed = list(listed)
        self.digest = digest = summary.digest()
        self.problem = summary.problem
        self.with_context = summary.with_context
        imported = summary.imported > 0
        self.weighted = (
            (summary.with_context > 0 and (uses_context or imported))
            or (digest.features_vary and (uses_features or imported))
            or summary.later_slots > 0
            or (imported and any(map(_weights_disagree, digest.moments[1:])))
        )
        self.by_first_slots = self.weighted and 0 < summary.first_slots < digest.size
        self._offered = summary.exposure.arms()
        self.complete = not summary.exposure.overflowed and not digest.counts[0]
        self._size, self._unknown_offers = digest.size, summary.unknown_offers
        self.contrast = summary.groups.reading()
        self._metric_columns = dict(summary.metrics.columns)
        self._metric_totals = {arm: dict(totals) for arm, totals in summary.metrics.totals.items()}
        self._too_many_metrics = summary.metrics.overflowed

        groups = digest.sketch[:, 0].searchsorted(np.arange(1, len(digest.moments)))
        tables = np.split(digest.sketch, groups)
        samples = [Sample(table[:, 1], table[:, 2]) for table in tables if len(table)] or [_NO_PAYOFFS]
        self._samples = dict(zip(digest.arms, samples[len(samples) - len(digest.arms) :], strict=True))
        self._residuals = pooled([sample.about(sample.median()) for sample in samples])
        self._pool = Pool(pooled(samples), self._residuals)
        self.tail = Tail(self._residuals.absolute())

        self._own = {arm: Own(sample) for arm, sample in self._samples.items()}
        self._overlaps: dict[str, float] = {}
        self._observed = {arm: self._arm(group, tables[group]) for group, arm in enumerate(digest.arms, 1)}
        self.standings = self._standings(summary, listed)
        observed = [replace(found, gap=self.standings.gaps.get(arm)) for arm, found in self._observed.items()]
        unobserved = [arm for arm in dict.fromkeys([*listed, *self._offered]) if arm not in self._samples]
        sign = self.problem.sign
        self.arms = sorted(
            observed + [ArmFinding(arm) for arm in unobserved[: MAX_ARMS - len(observed)]],
            key=lambda found: (found.mean is None, -sign * (found.mean or 0), found.arm),
        )
        self.mean = float(digest.periods[0].sum()) / self._size if self._size else None
        self._earned = summary.first_slot_total / summary.first_slots if self.by_first_slots else self.mean

    @property
    def leader(self) -> str | None:
        return self.standings.leader

    @property
    def winner(self) -> str | None:
        return self.standings.winner if self.complete else None

    @cached_property
    def versus_control(self) -> VersusControl | None:
        return self.contrast.versus(PAYOFF, self.problem.goal)

    def metrics(self, goals: Mapping[str, Goal]) -> list[MetricFinding]:
        """By name. One without a goal gets no verdict."""
        observed = [found for found in self.arms if found.observations]
        return [
            MetricFinding(
                name,
                goals.get(name),
                [
                    ArmMetric(
                        found.arm, self._metric_totals.get(found.arm, {}).get(column, 0) / found.observations
                    )
                    for found in observed
                ],
                self.contrast.versus(column, goals.get(name)),
            )
            for name, column in sorted(self._metric_columns.items())
        ]

    @cached_property
    def surplus(self) -> Surplus | None:
        """An arm that has more observations than its logged probabilities allow."""
        known = [self._offered[arm].weighted if arm in self._offered else np.inf for arm in self.digest.arms]
        return surplus(
            self.digest, self._table, np.minimum(np.array(known) + self._unknown_offers, self._size)
        )

    @cached_property
    def trend(self) -> Trend:
        return trend(self.digest)

    @cached_property
    def segments(self) -> list[SegmentLeader]:
        return segment_leaders(self.digest, self.on_offer, self.problem.sign)

    @cached_property
    def lift(self) -> Lift | None:
        """What was earned, against an estimate of what uniform choice would have earned."""
        uniform = None if self.weighted else self._uniform_from_arms()
        if self._earned is None or (uniform := uniform or self._uniform_from_weights()) is None:
            return None
        (mean, interval), sign = uniform, self.problem.sign
        ends = sorted(sign * (self._earned - end) for end in interval or ())
        return Lift(sign * (self._earned - mean), (ends[0], ends[1]) if ends else None, mean)

    def suggested_parameters(self) -> dict[str, dict[str, float]]:
        samples = list(self._samples.values())
        return suggest_parameters(samples, self._pool.payoffs, self.tail, self.problem.goal)

    def warnings(self) -> list[LearningWarning]:
        found = {
            "dominant_payoff": self._dominant_payoff(),
            "infinite_variance": self._infinite_variance(),
            "confounded": self._confounded(),
            "baseline_moved": self._baseline_moved(),
            "gaps_reversed": self._gaps_reversed(),
            "many_arms": self._many_arms(),
            "many_metrics": self._many_metrics(),
        }
        return [LearningWarning(code, message) for code, message in found.items() if message]

    def _standings(self, summary: Summary, listed: list[str]) -> Standings:
        steady = summary.all_uniform and len({offers.parts for offers in self._offered.values()}) == 1
        timeless = steady or summary.untimed > self._size / 2
        self._table = comparable(self.digest.timeline, len(self.digest.moments), timeless=timeless)
        withdrawn = set(self.problem.arms.ids).difference(listed) if listed and self.problem.arms else set()
        if self._unknown_offers > self._size / 2:
            offered = chosen_lately(self.digest.arms, self._table)
        else:
            offered = offered_lately(self._offered, self._size) | self._observed.keys() - self._offered.keys()
        self.on_offer = offered - withdrawn or offered
        return Standings(
            self.digest,
            self._table,
            self.on_offer,
            {arm: found.mean for arm, found in self._observed.items()},
            self._allowance,
            sign=self.problem.sign,
            weighted=self.weighted,
        )

    def _allowance(self, arm: str, size: float, coverage: float, risk: float) -> Hidden | Withheld:
        if (mean := self._observed[arm].mean) is None:
            return self._observed[arm].withheld or "poor_overlap"
        if (overlap := self._overlaps.get(arm)) is not None and arm in self._offered:
            # A lucky weight mends the whole log's overlap, but not that of the stretches which count most.
            overlap = min(overlap, coverage * self._size / self._offered[arm].weighted)
        return self._pool.hidden(Estimate(mean, 0, size), self._own[arm], risk, overlap)

    def _arm(self, group: int, table: Floats) -> ArmFinding:
        arm, moments = self.digest.arms[group - 1], self.digest.moments[group]
        sample = self._samples[arm]

        def within_sample(mean: float) -> float:
            """Rounding must not move the mean of equal payoffs."""
            return min(max(mean, float(sample.values[0])), float(sample.values[-1]))

        counted = arm, int(sample.size), sample.size / self._size, within_sample(float(moments[0, 1]))
        estimate = weighted_mean(moments) if self.weighted else plain_mean(moments)
        if estimate is None:
            return ArmFinding(*counted, withheld="no_probabilities")
        estimate = estimate._replace(mean=within_sample(estimate.mean))
        if self.weighted:
            overlap = self._overlaps[arm] = float(moments[1, 0]) / (
                self._offered[arm].weighted if arm in self._offered else self._size
            )
            # A few huge weights leave nothing of the other payoffs.
            swamped = estimate.size < min(FEWEST_OBSERVATIONS, sample.size / 20)
            if swamped or _unsupported(estimate, overlap):
                return ArmFinding(*counted, withheld="poor_overlap")
        estimate = self.digest.clusters.dependence({group: sample.size}).applied_to(estimate)
        interval = self._pool.sequence(estimate, self._own[arm], len(self._samples), self._overlaps.get(arm))
        robust = within_sample(_winsorised_mean(sample, table[:, 3] if self.weighted else sample.counts))
        if isinstance(interval, str):
            return ArmFinding(*counted, estimate.mean, robust, None, interval)
        return ArmFinding(*counted, estimate.mean, robust, interval, None)

    def _uniform_from_arms(self) -> tuple[float, Interval | None] | None:
        """The arms' means, each counted as often as uniform choice would choose it."""
        if not (self.complete and self._size and self._offered.keys() <= self._samples.keys()):
            return None
        arms = [found for found in self.arms if found.observations]
        shares = [self._offered[found.arm].uniform_choices for found in arms]
        mean = float(np.average([found.mean or 0 for found in arms], weights=shares))
        intervals = [found.interval for found in arms if found.interval is not None]
        if len(intervals) < len(arms):
            return mean, None
        low, high = np.average(intervals, axis=0, weights=shares).tolist()
        return mean, (low, high)

    def _uniform_from_weights(self) -> tuple[float, Interval | None] | None:
        if (estimate := weighted_mean(self.digest.uniform)) is None:
            return None
        offers = max(offered.weighted for offered in self._offered.values()) if self.complete else self._size
        overlap = float(self.digest.uniform[1, 0]) / offers
        if _unsupported(estimate, overlap):
            return None
        dependence = self.digest.clusters.of_all().dependence({0: self._size})
        interval = self._pool.sequence(dependence.applied_to(estimate), Own(self._pool.payoffs), 1, overlap)
        return estimate.mean, None if isinstance(interval, str) else interval

    def _dominant_payoff(self) -> str | None:
        distances = self._residuals.absolute()
        unusual = Sample(distances.values[distances.values > 0], distances.counts[distances.values > 0])
        # An arm's only click is like any other arm's, and no outlier.
        ordinary = 10 * unusual.median() if unusual.size >= 10 else 0
        dominant = {
            arm: payoff
            for arm, sample in self._samples.items()
            if (payoff := _dominant(sample, ordinary)) is not None
        }
        if not dominant:
            return None
        arm = max(dominant, key=lambda arm: abs(dominant[arm]))
        more = f" In all, {len(dominant)} arms have such a payoff." if len(dominant) > 1 else ""
        return (
            f"One payoff of {dominant[arm]:.6g} dominates the arm {arm!r}: it moves the mean more than all "
            f"the others together.{more} Check that it is real, and compare the robust mean."
        )

    def _infinite_variance(self) -> str | None:
        if self.tail.heaviness_plus(-2) <= 0.5:
            return None
        return (
            f"The variance looks infinite: the tail index is about {self.tail.index:.2g}. Means settle "
            "slowly and a t-test would mislead, so intervals are wide on the heavy side, or withheld."
        )

    def _confounded(self) -> str | None:
        causes = {found.withheld for found in self.arms if found.observations and found.mean is None}
        if not causes:
            return None
        cause = (
            "they have no first-slot probability to correct that with. Import logs with `probability`"
            if "no_probabilities" in causes
            else "they were seldom tried outside the cases that suit them. `auto` with a higher "
            "`min_probability` mends that, at some cost in payoff"
        )
        return (
            "Arms may have been chosen by context, features or slot, so their raw means cannot be compared. "
            f"Some arms have no corrected mean either: {cause}."
        )

    def _baseline_moved(self) -> str | None:
        if not baseline_moved(self._table):
            return None
        return (
            "Payoffs have moved over time. Each arm's `mean` and `interval`, and the `lift`, average the "
            "times at which it happened to be chosen, so they may rank arms wrongly and need not hold now. "
            "Go by `leader`, `gap` and `winner`, which compare arms at the same times."
        )

    def _gaps_reversed(self) -> str | None:
        if self.standings.reversed_since is None:
            return None
        return (
            "Recent gaps disagree with those of the whole log: the arms' order has changed, and "
            f"{self.leader!r} leads now. Gaps are those since the change, and no winner is named until the "
            "whole log agrees. A new experiment would settle it sooner."
        )

    def _many_metrics(self) -> str | None:
        if not self._too_many_metrics:
            return None
        return f"Only the first {MAX_METRICS} names of metrics are reported and guarded. Later names are not."

    def _many_arms(self) -> str | None:
        if self.complete:
            return None
        return (
            f"Results list only the {MAX_ARMS:,} most observed arms, and name no winner among so many. "
            "An arm that joined the list late is counted from then on."
        )


def _weights_disagree(moments: Floats) -> bool:
    """The sign that an imported log's choices followed something that it does not hold."""
    estimate, raw_mean = weighted_mean(moments), float(moments[0, 1])
    if estimate is None or estimate.size < FEWEST_OBSERVATIONS:
        return False
    return abs(estimate.mean - raw_mean) > 3 * estimate.error + 1e-9 * abs(raw_mean)


def _unsupported(estimate: Estimate, overlap: float) -> bool:
    """Its weights add up to clearly less than the offers: it speaks only for some kinds of them."""
    return overlap * (1 + 3 / math.sqrt(estimate.size)) < 0.7


def _dominant(sample: Sample, ordinary: float) -> float | None:
    """The payoff that lies further from the median than all others together, and than `ordinary`."""
    distances = np.abs(sample.values - sample.median())
    furthest = int(distances.argmax())
    dominates = distances[furthest] > max(ordinary, distances @ sample.counts / 2)
    return float(sample.values[furthest]) if dominates and sample.size >= 10 else None


def _winsorised_mean(sample: Sample, weights: Floats) -> float:
    """The ⌈ln n⌉ most extreme payoffs at each end count as the next one; fewer, if few are unusual."""
    size = sample.size
    cut = min(math.ceil(math.log(size)), math.ceil(sample.unusual() / 10), (size - 1) // 2)
    clipped = sample.values.clip(sample.at_rank(cut + 1), sample.at_rank(size - cut))
    return float(np.average(clipped, weights=weights))
