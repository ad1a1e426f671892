"""What charts are drawn from: traffic and payoffs over time, and who leads where."""

from dataclasses import dataclass

from hbalgo.offer import Floats
from hbalgo.statistics.accumulate.digest import Digest
from hbalgo.statistics.infer.gaps import Pairs, ratio
from hbalgo.statistics.infer.log import Log
from hbalgo.statistics.infer.race import race

_BUSIEST = 8


@dataclass(frozen=True)
class Trend:
    """One entry for each stretch of decision time, oldest first. The newest are the shortest.

    Attributes:
        spans: (stretches, 2): the first and the last time.
        shares, arm_means: of the arms that are busiest in the newest quarter. A mean is 0 without a share.
    """

    spans: Floats
    observations: Floats
    means: Floats
    shares: dict[str, Floats]
    arm_means: dict[str, Floats]


@dataclass(frozen=True)
class SegmentLeader:
    """The arm that looks best where the context's `name` has this `value`. Nothing is proven."""

    name: str
    value: str | bool
    share: float
    observations: int
    leader: str


def trend(digest: Digest) -> Trend:
    counts, means, _ = digest.timeline.table(len(digest.moments))[:, :, 0].T
    sizes = counts.sum(axis=0)
    lately = counts[1:, len(sizes) * 3 // 4 :].sum(axis=1)
    busiest = {digest.arms[place]: place + 1 for place in (-lately).argsort(kind="stable")[:_BUSIEST]}
    return Trend(
        digest.timeline.spans,
        sizes,
        ratio((counts * means).sum(axis=0), sizes),
        {arm: counts[group] / sizes for arm, group in busiest.items()},
        {arm: means[group] for arm, group in busiest.items()},
    )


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
