"""The leader, each arm's gap to it, and the winner."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from hbalgo.statistics.infer.gaps import Gaps, ratio
from hbalgo.statistics.infer.log import Log
from hbalgo.statistics.infer.race import Race, may_lead, race
from hbalgo.statistics.infer.values import Values
from hbalgo.statistics.intervals import LEVEL, Interval, Unproven, difference_errors

# So many payoffs miss a jackpot that comes once in 50 with a chance of 2%.
FEWEST_FOR_A_WINNER = 200
# A payoff that came once may have been due so many times more.
_MORE_JACKPOTS = 5
# An arm with its part of 1% of the traffic has about four payoffs in so many decisions for each arm.
_NEWEST_FOR_AN_ARM, _FEWEST_NEWEST = 400, 1000
# In standard errors: the leader's least lead in the newest quarter, and a fall that the newest make clear.
_CONFIRMED, _CONTRADICTED = 1, 2.5


@dataclass(frozen=True)
class Gap:
    """How far an arm is behind the leader. Positive is worse under either goal."""

    value: float
    interval: Interval | None = None
    withheld: Unproven | None = None

    @property
    def proven(self) -> bool:
        return self.interval is not None and self.interval[0] > 0


class Standings:
    """Arms that are on offer compete. The others get a gap too."""

    def __init__(self, log: Log, values: Values) -> None:
        self._log, self._values, self._sign = log, values, log.problem.sign
        self._arms, self._counts = (
            log.digest.arms,
            log.digest.counts[1:] * [a in log.on_offer for a in log.digest.arms],
        )

    @cached_property
    def race(self) -> Race | None:
        """None if the leader was never chosen at the same times as another arm."""
        # An arm with no mean looks good where it was tried, so of those only the busiest may lead.
        means, most = self._values.of_arms, self._counts.max(initial=0)
        counted = zip(self._arms, self._counts.tolist(), strict=True)
        entrants = {arm for arm, count in counted if count and (means[arm].mean is not None or count == most)}
        found = race(self._log.pairs, entrants, self._sign)
        return found if found and found.gaps.sizes.any() else None

    @cached_property
    def leader(self) -> str | None:
        if self.race:
            return self._arms[self.race.gaps.group - 1]
        known = compress(self._arms, may_lead(self._counts) & (self._counts > 0))
        return max(known, key=self._worth.__getitem__, default=None)

    @property
    def reversed(self) -> bool:
        """Recent gaps disagree with those of the whole log, so gaps are taken since the change."""
        return self.race is not None and self.race.since > 0

    @cached_property
    def gaps(self) -> dict[str, Gap]:
        """Of each observed arm. One on offer that looks ahead, on too little evidence to lead, is level."""
        if (leader := self.leader) is None:
            return {}
        gaps = {
            arm: Gap(self._worth[leader] - self._worth[arm], None, "never_compared") for arm in self._arms
        }
        for group, arm in enumerate(self._arms, 1):
            if self.race and self.race.gaps.sizes[:, group].all():
                gaps[arm] = self._gap(self.race.gaps, group)
            gap = gaps[arm]
            if gap.value < 0 and arm in self._log.on_offer and (gap.interval is None or gap.interval[1] >= 0):
                gaps[arm] = replace(gap, value=0.0)
        return gaps | {leader: Gap(0.0)}

    @cached_property
    def rivals(self) -> list[str]:
        """An arm that alone is left on offer has won if it beat those that went."""
        rivals = sorted(arm for arm in self._log.on_offer if arm != self.leader)
        return rivals or [arm for arm, gap in self.gaps.items() if gap.interval is not None]

    @cached_property
    def unbeaten(self) -> set[str]:
        """The rivals that the whole log does not show to be behind."""
        return {arm for arm in self.rivals if arm not in self.gaps or not self.gaps[arm].proven}

    @cached_property
    def stale(self) -> list[str]:
        """Once all rivals are beaten: those on offer that recent decisions do not show to be behind still."""
        if self.unbeaten or self.race is None:
            return []
        gaps, sign = self.race.gaps, self._sign
        span = np.maximum(gaps.decisions / 4, _FEWEST_NEWEST)
        quarter = gaps.recent(gaps.decisions / 4)
        newest = gaps.recent(span.clip(max=max(_NEWEST_FOR_AN_ARM * len(self._log.on_offer), _FEWEST_NEWEST)))
        fallen = sign * (gaps.values - newest.values)
        confirmed = quarter.compared & (sign * quarter.values >= _CONFIRMED * quarter.errors)
        confirmed &= newest.compared & (
            (sign * newest.values >= 0) | (fallen <= _CONTRADICTED * newest.usual_errors)
        )
        return [
            arm
            for arm in compress(self._arms, ~confirmed[1:])
            if arm in self._log.on_offer and arm != self.leader
        ]

    @cached_property
    def early(self) -> bool:
        """Once all rivals are beaten: whether a few jackpots may be all that one of them lacks.

        A gap above the noise would take a larger jackpot, and needs fewer payoffs in proportion.
        """
        if self.unbeaten or not self.rivals or self.race is None:
            return False
        gaps, groups = self.race.gaps, [self._arms.index(arm) + 1 for arm in self.rivals]
        noise = ratio(gaps.noise[groups], np.abs(gaps.values[groups])).max()
        payoffs = gaps.counts[1, groups].sum()
        samples = [self._values.samples[arm] for arm in self.rivals]
        best = [(self._sign * (sample.values - sample.median())).max() for sample in samples]
        # What lies further out than the pair's noise allows is the baseline's doing.
        best = np.minimum(best, (gaps.noise * np.sqrt(gaps.counts.sum(axis=0)))[groups])
        repeats = _MORE_JACKPOTS * best > np.abs(gaps.values[groups]) * gaps.counts[1, groups]
        return bool(payoffs < FEWEST_FOR_A_WINNER * min(noise, 1) or repeats.any())

    @property
    def winner(self) -> str | None:
        won = self._log.complete and self.rivals and not (self.unbeaten or self.stale or self.early)
        return self.leader if won else None

    @cached_property
    def _worth(self) -> dict[str, float]:
        """It stands in where two arms were never chosen at the same times."""
        raw_means = self._log.digest.moments[1:, 0, 1].tolist()
        means = zip(self._values.of_arms.items(), raw_means, strict=True)
        return {arm: self._sign * (raw if value.mean is None else value.mean) for (arm, value), raw in means}

    def _gap(self, gaps: Gaps, group: int) -> Gap:
        value, pair, digest = self._sign * float(gaps.values[group]), (gaps.group, group), self._log.digest
        if self.reversed:
            # The time was chosen by the payoffs, so no interval would hold.
            return Gap(value, withheld="reversed")
        if any(self._log.is_selective(self._arms[each - 1]) for each in pair):
            return Gap(value, withheld="offers_vary")
        risk = (1 - LEVEL) / max(len(self._log.on_offer) - 1, 1)
        factor, units = digest.clusters.dependence({each: digest.counts[each] for each in pair})
        sizes = [min(size / factor, units) for size in gaps.sizes[:, group].tolist()]
        hidden = []
        for each, size, coverage in zip(pair, sizes, gaps.coverage[:, group].tolist(), strict=True):
            if isinstance(found := self._values.hidden(each, size, coverage, risk), str):
                return Gap(value, withheld=found)
            hidden.append(found)
        margin = float(gaps.errors[group]) * math.sqrt(factor) * difference_errors(sizes, risk)
        # Chance and unseen tails are separate errors, so they add as squares. Untried offers are a bias.
        below, above = (
            math.hypot(margin, hidden[0].tails[side] + hidden[1].tails[1 - side])
            + float(hidden[0].untried[side] + hidden[1].untried[1 - side])
            for side in ((0, 1) if self._sign > 0 else (1, 0))
        )
        return Gap(value, (value - below, value + above))
