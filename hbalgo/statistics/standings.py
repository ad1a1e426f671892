"""The leader, each arm's gap to it, and the winner."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import compress

from hbalgo.offer import Floats
from hbalgo.statistics.digest import Digest
from hbalgo.statistics.gaps import Gaps
from hbalgo.statistics.intervals import LEVEL, Hidden, Interval, Unproven, Withheld, difference_errors
from hbalgo.statistics.race import Race, may_lead

# What an arm's payoffs may hide, given their effective number, their coverage and the error rate.
Allowance = Callable[[str, float, float, float], Hidden | Withheld]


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
    """Arms that are on offer compete. The others get a gap too.

    Attributes:
        gaps: of each observed arm.
        unbeaten: the arms that the leader has yet to be shown to beat.
        reversed_since: the time from which gaps are taken, if those of the whole log disagree.
    """

    def __init__(
        self,
        digest: Digest,
        table: Floats,
        on_offer: Collection[str],
        means: Mapping[str, float | None],
        allowance: Allowance,
        *,
        sign: float,
        weighted: bool,
    ) -> None:
        """`table` is the timeline's. `means` is None for an arm that was tried in too few kinds of offer."""
        self._digest, self._allowance, self._sign = digest, allowance, sign
        self._risk = (1 - LEVEL) / max(len(on_offer) - 1, 1)
        self.reversed_since: float | None = None
        counts = digest.counts[1:] * [arm in on_offer for arm in digest.arms]
        # Such an arm looks good where it was tried, so only the busiest may lead.
        entrants = {
            arm
            for arm, count in zip(digest.arms, counts.tolist(), strict=True)
            if count and (means[arm] is not None or count == counts.max())
        }
        # These stand in where two arms were never chosen at the same times.
        raw_means = zip(digest.arms, digest.moments[1:, 0, 1].tolist(), strict=True)
        values = {arm: sign * (raw if (mean := means[arm]) is None else mean) for arm, raw in raw_means}
        race = Race.among(entrants, digest.arms, table, sign, weighted=weighted)
        if race is None or not race.gaps.sizes.any():
            known = compress(digest.arms, may_lead(counts) & (counts > 0))
            race, self.leader = None, max(known, key=values.__getitem__, default=None)
        else:
            self.leader = digest.arms[race.gaps.group - 1]
            if race.since:
                self.reversed_since = float(digest.timeline.spans[race.since, 0])

        self.gaps: dict[str, Gap] = {}
        for group, arm in enumerate(digest.arms, 1):
            if self.leader is None:
                break
            if arm == self.leader:
                self.gaps[arm] = Gap(0.0)
            elif race is not None and race.gaps.sizes[:, group].all():
                self.gaps[arm] = self._gap(race.gaps, group)
            else:
                self.gaps[arm] = Gap(values[self.leader] - values[arm], withheld="never_compared")

        # An arm that alone is left on offer has won if it beat those that went.
        rivals = [arm for arm in on_offer if arm != self.leader]
        rivals = rivals or [arm for arm, gap in self.gaps.items() if gap.interval is not None]
        self.unbeaten = {arm for arm in rivals if arm not in self.gaps or not self.gaps[arm].proven}
        self.winner = self.leader if rivals and not self.unbeaten else None

    def _gap(self, gaps: Gaps, group: int) -> Gap:
        value, pair = self._sign * float(gaps.values[group]), (gaps.group, group)
        if self.reversed_since is not None:
            # The time was chosen by the payoffs, so no interval would hold.
            return Gap(value, withheld="reversed")
        factor, units = self._digest.clusters.dependence({each: self._digest.counts[each] for each in pair})
        sizes = [min(size / factor, units) for size in gaps.sizes[:, group].tolist()]
        hidden = []
        for each, size, coverage in zip(pair, sizes, gaps.coverage[:, group].tolist(), strict=True):
            found = self._allowance(self._digest.arms[each - 1], size, coverage, self._risk)
            if isinstance(found, str):
                return Gap(value, withheld=found)
            hidden.append(found)
        margin = float(gaps.errors[group]) * math.sqrt(factor) * difference_errors(sizes, self._risk)
        # Chance and unseen tails are separate errors, so they add as squares. Untried offers are a bias.
        below, above = (
            math.hypot(margin, hidden[0].tails[side] + hidden[1].tails[1 - side])
            + float(hidden[0].untried[side] + hidden[1].untried[1 - side])
            for side in ((0, 1) if self._sign > 0 else (1, 0))
        )
        return Gap(value, (value - below, value + above))
