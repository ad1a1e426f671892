"""What charts are drawn from: traffic and payoffs over time, and who leads where."""

from dataclasses import dataclass

import numpy as np

from hbalgo.offer import Floats
from hbalgo.statistics.accumulate.calendar import DAY, KEPT_STEPS, STEPS, step_start
from hbalgo.statistics.accumulate.digest import Digest
from hbalgo.statistics.infer.gaps import Pairs, ratio
from hbalgo.statistics.infer.log import Log
from hbalgo.statistics.infer.race import race

_BUSIEST = 8
_BARS_IN_ORDER, _FEWEST_BARS = 30, 10
# With fewer observations than this in the average bar, longer steps of up to a day are easier to read.
_ENOUGH_IN_A_BAR = 50


@dataclass(frozen=True)
class Trend:
    """Bars of observations, oldest first. Every count and mean is exact.

    Attributes:
        step: a bar's length in seconds. None if the bars only keep the order of the decisions.
        edges: one more than there are bars. Times or, with no `step`, numbers of observations.
        means: 0 for an empty bar.
        by_arm: the observations of the busiest arms.
    """

    step: int | None
    edges: Floats
    observations: Floats
    means: Floats
    by_arm: dict[str, Floats]


@dataclass(frozen=True)
class SegmentLeader:
    """The arm that looks best where the context's `name` has this `value`. Nothing is proven."""

    name: str
    value: str | bool
    share: float
    observations: int
    leader: str


def busiest(digest: Digest) -> dict[str, int]:
    """The groups of the arms that are busiest in the newest quarter, in the order of first appearance."""
    counts = digest.timeline.table(len(digest.moments))[:, 1:, 0, 0]
    ranked = np.lexsort((-digest.counts[1:], -counts[len(counts) * 3 // 4 :].sum(axis=0)))
    return {digest.arms[place]: place + 1 for place in sorted(ranked[:_BUSIEST].tolist())}


def seconds_covered(digest: Digest) -> float:
    starts = digest.calendar.cells[:, 0]
    return float(starts[-1] - starts[0]) if len(starts) else 0.0


def trend(digest: Digest, seconds: float | None = None) -> Trend:
    """Of the newest `seconds`, or of the whole log. The calendar or the timeline must hold something."""
    # The calendar lacks what an earlier release had pruned.
    has_clock = digest.calendar.size == digest.size and seconds_covered(digest) >= _FEWEST_BARS * STEPS[0]
    if seconds is None and not has_clock and len(digest.timeline.spans):
        return _in_order(digest)
    return _in_time(digest, seconds or seconds_covered(digest))


def _in_time(digest: Digest, seconds: float) -> Trend:
    starts, groups, counts, sums = digest.calendar.cells.T
    first, last = starts[-1] - seconds, starts[-1]
    # Rounding the range to whole steps adds up to two of them.
    step, *longer = (each for each in STEPS if seconds <= (KEPT_STEPS - 2) * each)
    shown = counts[starts >= first].sum()
    for each in longer:
        if each <= min(seconds / _FEWEST_BARS, DAY) and shown * step < _ENOUGH_IN_A_BAR * seconds:
            step = each
    edges = np.arange(float(step_start(first, step)), last + step + 1, step)

    def by_bar(values: Floats) -> Floats:
        bars = np.bincount(edges.searchsorted(starts, "right"), values, len(edges))
        return bars[1:].astype(np.float64)

    by_arm = {arm: by_bar(counts * (groups == group)) for arm, group in busiest(digest).items()}
    return Trend(step, edges, by_bar(counts), ratio(by_bar(sums), by_bar(counts)), by_arm)


def _in_order(digest: Digest) -> Trend:
    counts, means, _ = digest.timeline.table(len(digest.moments))[:, :, 0].T
    sizes = counts.sum(axis=0)
    _, firsts = np.unique((sizes.cumsum() - sizes) * _BARS_IN_ORDER // sizes.sum(), return_index=True)
    observations, sums = (np.add.reduceat(each, firsts) for each in (sizes, (counts * means).sum(axis=0)))
    by_arm = {arm: np.add.reduceat(counts[group], firsts) for arm, group in busiest(digest).items()}
    return Trend(None, np.append(0, observations.cumsum()), observations, sums / observations, by_arm)


def segment_leaders(log: Log) -> list[SegmentLeader]:
    """Largest first."""
    leaders = []
    for segment in log.digest.segments:
        pairs, size = (
            Pairs(segment.timeline, log.digest.arms, log.varying, weighted=False),
            segment.timeline.size,
        )
        if found := race(pairs, log.on_offer, log.problem.sign):
            leader = log.digest.arms[found.gaps.group - 1]
            leaders.append(SegmentLeader(*segment.category, size / segment.among, size, leader))
    return leaders
