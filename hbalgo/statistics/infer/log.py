"""What a log says of its own choices: which arms are on offer, and whether payoffs need weights."""

from collections.abc import Collection
from copy import copy
from functools import cached_property

from hbalgo.offer import Floats
from hbalgo.statistics.accumulate.summary import Summary
from hbalgo.statistics.infer.gaps import Pairs
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS
from hbalgo.statistics.moments import weighted_mean

# An arm that came back no more often than this comes and goes with time, which stretches allow for.
_FEW_ARRIVALS = 3


class Log:
    """A summary's payoffs and offers as they stand. Later updates do not change it.

    Attributes:
        complete: no arm was left out for lack of room.
        weighted: choices may have depended on something that also moves payoffs.
    """

    def __init__(
        self, summary: Summary, *, uses_context: bool, uses_features: bool, listed: Collection[str]
    ) -> None:
        """The flags are the policy's. Any of the problem's arms that `listed` leaves out is withdrawn."""
        self.problem, self.digest, self.tally = summary.problem, summary.digest(), copy(summary.tally)
        self.offered, self.listed = summary.exposure.arms(), listed
        self._varying = copy(summary.exposure.varying)
        self._overflowed, self._uses = summary.exposure.overflowed, (uses_context, uses_features)

    @property
    def complete(self) -> bool:
        return not self._overflowed and not self.digest.counts[0]

    @cached_property
    def weighted(self) -> bool:
        (uses_context, uses_features), imported = self._uses, self.tally.imported > 0
        return (
            (self.tally.with_context > 0 and (uses_context or imported))
            or (self.digest.features_vary and (uses_features or imported))
            or self.tally.later_slots > 0
            or (imported and any(map(_weights_disagree, self.digest.moments[1:])))
        )

    @cached_property
    def pairs(self) -> Pairs:
        """If the arms seem to have run apart in a log whose order may mean nothing, it was sorted by arm."""
        timeline, arms = self.digest.timeline, self.digest.arms
        steady = self.tally.all_uniform and len({offers.parts for offers in self.offered.values()}) == 1
        if (steady or self.tally.untimed > self.digest.size / 2) and len(timeline.spans) > 1:
            counts = timeline.table(len(arms) + 1)[:, :, 0, 0]
            if _meetings(counts) < _meetings(counts.sum(axis=0, keepdims=True)) / 10:
                timeline = timeline.as_one_stretch()
        return Pairs(timeline, arms, self.varying, weighted=self.weighted)

    @property
    def varying(self) -> list[str]:
        """The arms that have layers in the timelines."""
        return self._varying or []

    def is_selective(self, arm: str) -> bool:
        """It may be offered only in some contexts, and there were too many arms to follow which."""
        return self._varying is None and arm in self.offered and self.offered[arm].arrivals > _FEW_ARRIVALS

    @cached_property
    def on_offer(self) -> set[str]:
        """The arms that compete for `leader` and `winner`."""
        arms, size = self.digest.arms, self.digest.size
        if self.tally.unknown_offers > size / 2:
            counts = self.pairs.table[:, :, 0, 0]
            ends = counts.sum(axis=1).cumsum()
            chosen = zip(arms, counts.T[1:], strict=True)
            lately = {
                arm for arm, own in chosen if own.any() and _lately(ends[own > 0][-1], own.sum(), ends[-1])
            }
        else:
            lately = {
                arm for arm, own in self.offered.items() if _lately(own.last, own.uniform_choices, size)
            }
            # Otherwise an arm that was never counted as offered has only ever been pinned.
            lately |= set(arms) - self.offered.keys() if self._overflowed else set()
        withdrawn = (
            set(self.problem.arms.ids).difference(self.listed) if self.listed and self.problem.arms else ()
        )
        return lately.difference(withdrawn) or lately


def _lately(last: float, choices: float, size: float) -> bool:
    """An arm is retired once it has been absent for long, given how often it used to come up."""
    return last > size / 2 and (size - last) * choices / last < FEWEST_OBSERVATIONS


def _meetings(counts: Floats) -> float:
    """How many payoffs are of another arm than one drawn from their stretch."""
    sizes = counts.sum(axis=1)
    return float((sizes - (counts**2).sum(axis=1) / sizes).sum())


def _weights_disagree(moments: Floats) -> bool:
    """The sign that an imported log's choices followed something that it does not hold."""
    estimate, raw_mean = weighted_mean(moments), float(moments[0, 1])
    if estimate is None or estimate.size < FEWEST_OBSERVATIONS:
        return False
    return abs(estimate.mean - raw_mean) > 3 * estimate.error + 1e-9 * abs(raw_mean)
