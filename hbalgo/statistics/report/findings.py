"""What a summary shows: each arm's value and gap, the winner, the control, the lift and the tail."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hbalgo.facts import Goal
from hbalgo.policy import LearningWarning
from hbalgo.statistics.accumulate.digest import MAX_ARMS
from hbalgo.statistics.accumulate.groups import PAYOFF
from hbalgo.statistics.accumulate.summary import Summary
from hbalgo.statistics.infer.adjustment import adjusted_values, means_belie_gaps
from hbalgo.statistics.infer.checks import Surplus, baseline_moved, surplus
from hbalgo.statistics.infer.contrast import Contrast, VersusControl
from hbalgo.statistics.infer.log import Log
from hbalgo.statistics.infer.standings import Gap, Standings
from hbalgo.statistics.infer.values import Value, Values, within
from hbalgo.statistics.intervals import Interval, Withheld
from hbalgo.statistics.report import warnings
from hbalgo.statistics.report.trends import SegmentLeader, segment_leaders
from hbalgo.statistics.suggestions import suggest_bounds
from hbalgo.statistics.tails import Tail


@dataclass(frozen=True)
class ArmFinding:
    """`raw_mean` is the mean of the arm's payoffs. `mean` is its value, which may weight or adjust them."""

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
    """A reading of a summary as it stands. Later updates do not change it. Parts are made on demand.

    Attributes:
        contrast: the policy's group against the control's.
    """

    def __init__(
        self, summary: Summary, *, uses_context: bool, uses_features: bool, listed: Iterable[str] = ()
    ) -> None:
        """The flags are the policy's. Arms that are `listed` appear even if they were never offered."""
        self._log = log = Log(
            summary, uses_context=uses_context, uses_features=uses_features, listed=[*listed]
        )
        self.problem, self.digest, self.with_context = log.problem, log.digest, log.tally.with_context
        self.weighted, self.complete, self.on_offer = log.weighted, log.complete, log.on_offer
        self.contrast = Contrast(summary.groups)
        self._metrics = deepcopy(summary.metrics)

    @cached_property
    def _values(self) -> Values:
        return Values(self._log)

    @cached_property
    def standings(self) -> Standings:
        return Standings(self._log, self._values)

    @property
    def leader(self) -> str | None:
        return self.standings.leader

    @property
    def winner(self) -> str | None:
        return self.standings.winner

    @property
    def mean(self) -> float | None:
        return self._log.tally.total / self.digest.size if self.digest.size else None

    @property
    def by_first_slots(self) -> bool:
        """There are later slots, and the means and the lift leave them out."""
        return self.weighted and 0 < self._log.tally.first_slots < self.digest.size

    @cached_property
    def tail(self) -> Tail:
        """Of the payoffs' distances from their arm's median."""
        return Tail(self._values.residuals.absolute())

    @cached_property
    def baseline_moved(self) -> bool:
        return baseline_moved(self._log)

    @cached_property
    def adjusted(self) -> bool:
        """The arms' own means would mislead, so they are made from the gaps."""
        return self.standings.race is not None and (
            self.baseline_moved or means_belie_gaps(self._log, self._values, self.standings)
        )

    @cached_property
    def arms(self) -> list[ArmFinding]:
        """Best mean first."""
        log, samples, sign = self._log, self._values.samples, self.problem.sign
        values = adjusted_values(log, self._values, self.standings) if self.adjusted else self._values.of_arms
        found = []
        for (arm, sample), raw_mean in zip(
            samples.items(), self.digest.moments[1:, 0, 1].tolist(), strict=True
        ):
            counted = arm, int(sample.size), sample.size / self.digest.size, within(sample, raw_mean)
            found.append(ArmFinding(*counted, **values[arm]._asdict(), gap=self.standings.gaps.get(arm)))
        unobserved = [arm for arm in dict.fromkeys([*log.listed, *log.offered]) if arm not in samples]
        found += map(ArmFinding, unobserved[: MAX_ARMS - len(found)])
        return sorted(found, key=lambda each: (each.mean is None, -sign * (each.mean or 0), each.arm))

    @cached_property
    def versus_control(self) -> VersusControl | None:
        return self.contrast.versus(PAYOFF, self.problem.goal)

    def metrics(self, goals: Mapping[str, Goal]) -> list[MetricFinding]:
        """By name. One without a goal gets no verdict."""
        totals = [(each, self._metrics.totals.get(each.arm, {})) for each in self.arms if each.observations]
        return [
            MetricFinding(
                name,
                goals.get(name),
                [ArmMetric(each.arm, own.get(name, 0) / each.observations) for each, own in totals],
                self.contrast.versus(self._metrics.columns[name], goals.get(name)),
            )
            for name in sorted(self._metrics.listed)
        ]

    @cached_property
    def surplus(self) -> Surplus | None:
        return surplus(self._log)

    @cached_property
    def segments(self) -> list[SegmentLeader]:
        return segment_leaders(self._log)

    @cached_property
    def lift(self) -> Lift | None:
        """What was earned, against an estimate of what uniform choice would have earned."""
        tally, sign = self._log.tally, self.problem.sign
        earned = tally.first_slot_total / tally.first_slots if self.by_first_slots else self.mean
        if self.adjusted and not self.weighted:
            # After a reversal no one set of gaps holds for the whole log.
            uniform = None if self.standings.reversed else self._uniform_from_arms()
        else:
            uniform = (None if self.weighted else self._uniform_from_arms()) or self._values.uniform()
        if earned is None or uniform is None or uniform.mean is None:
            return None
        ends = sorted(sign * (earned - end) for end in uniform.interval or ())
        return Lift(sign * (earned - uniform.mean), (ends[0], ends[1]) if ends else None, uniform.mean)

    def suggested_parameters(self) -> dict[str, dict[str, float]]:
        return suggest_bounds(self._values.samples, self.tail, self.problem)

    def warnings(self) -> list[LearningWarning]:
        found = {
            "dominant_payoff": warnings.dominant_payoff(self._values),
            "infinite_variance": warnings.infinite_variance(self.tail),
            "confounded": warnings.confounded(self._values, self.on_offer),
            "baseline_moved": self.baseline_moved and warnings.baseline_moved(self.adjusted),
            "gaps_reversed": warnings.gaps_reversed(self.standings),
            "unconfirmed": self.complete and warnings.unconfirmed(self.standings),
            "many_arms": not self.complete and warnings.MANY_ARMS,
            "many_metrics": self._metrics.overflowed and warnings.MANY_METRICS,
        }
        return [LearningWarning(code, message) for code, message in found.items() if message]

    def _uniform_from_arms(self) -> Value | None:
        """The arms' means, each counted as often as uniform choice would choose it."""
        arms = [found for found in self.arms if found.arm in self._log.offered]
        means = [found.mean for found in arms if found.mean is not None]
        if not (self.complete and means and len(means) == len(self._log.offered)):
            return None
        shares = [self._log.offered[found.arm].uniform_choices for found in arms]
        mean, intervals = (
            float(np.average(means, weights=shares)),
            [each.interval for each in arms if each.interval],
        )
        if len(intervals) < len(arms):
            return Value(mean)
        low, high = np.average(intervals, axis=0, weights=shares).tolist()
        return Value(mean, interval=(low, high))
