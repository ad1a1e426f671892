"""How far one arm is ahead of each other, whatever the baseline does.

Within a stretch, each payoff of the pair counts as h · (±1/probability) · (payoff − the pair's mean). The
baseline cancels in expectation, because the probability was fixed before the draw. h = 1/(1/p + 1/q), for the
pair's probabilities, keeps the terms small where one of the two is seldom chosen. A stretch without
probabilities gets Mantel and Haenszel's weights from the same formula. Only the decisions that offered both
arms count.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats
from hbalgo.statistics.accumulate.timeline import Timeline


def _expected_shares(counts: Floats) -> Floats:
    """For (stretches, groups) counts, each group's share of the traffic shortly before each stretch."""
    before = counts.cumsum(axis=0) - counts
    positions = before.sum(axis=1)
    since = positions.searchsorted(positions - np.maximum(positions / 8, 40), "right") - 1
    recent = before - before[since.clip(0)] + 0.5
    recent[:, 0] -= 0.5
    shares: Floats = recent / recent.sum(axis=1, keepdims=True)
    return shares


def ratio(above: Floats, below: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


class Pairs:
    """A timeline, laid out for comparing any two arms. Group g is `arms[g - 1]`.

    Attributes:
        table: (stretches, groups, 3, 3) moments of all payoffs.
        weighted: choices followed more than the time.
    """

    def __init__(
        self, timeline: Timeline, arms: Sequence[str], varying: Sequence[str], *, weighted: bool
    ) -> None:
        self.timeline, self.arms, self.weighted = timeline, arms, weighted
        self.table = timeline.table(len(arms) + 1)
        layers = {arm: layer for layer, arm in enumerate(varying, 1)}
        self._layers = np.array([0, *(layers.get(arm, 0) for arm in arms)])

    def sides(self, group: int) -> tuple[Floats, Floats, Floats]:
        """By stretch and rival, where both were offered: own moments, the rival's, and the decisions."""
        layers, own = self._layers, self._layers[group]
        mine = self.timeline.by_layer(group)[:, layers]
        theirs = self.timeline.table(len(layers), own) if own else self.table
        sizes = self.timeline.layer_sizes()
        decisions = np.minimum(sizes[:, layers], sizes[:, own, None])
        # How often two varying arms met is not counted, but the busier one's weights tell.
        met = np.minimum(decisions, np.maximum(mine[:, :, 1, 0], theirs[:, :, 1, 0]))
        return mine, theirs, np.where(own * layers > 0, met, decisions)


class Recent(NamedTuple):
    """Each gap over some newest decisions, with its standard error, and that from the pair's usual noise."""

    values: Floats
    errors: Floats
    usual_errors: Floats
    compared: NDArray[np.bool_]


class Gaps:
    """One group's payoffs minus each group's.

    Attributes:
        values, errors: (groups,) estimates and their standard errors.
        counts: (2, groups): how many payoffs of the one, and of the other, were compared.
        noise: (groups,): the standard deviation of one such payoff.
        sizes: (2, groups): how many equally weighted payoffs of the one, and of the other, each rests on.
            0 where the two were never chosen in one stretch.
        coverage: (2, groups): the share of decisions that the weights of each stand for.
    """

    def __init__(self, pairs: Pairs, group: int, since: int = 0) -> None:
        """From the stretch `since` on."""
        self.group = group
        mine, theirs, self._decisions = (each[since:] for each in pairs.sides(group))
        # Each is (3 powers of the weight, stretches, groups).
        totals, means, squares = np.ascontiguousarray(theirs.transpose(3, 2, 0, 1))
        my_totals, my_means, my_squares = np.ascontiguousarray(mine.transpose(3, 2, 0, 1))
        scale = _scale(pairs.table[since:], my_totals, totals, group, pairs.weighted)
        self.counts = np.array([my_totals[0], totals[0]]).sum(axis=1)

        counts = my_totals[0] + totals[0]
        my_part = ratio(my_totals[0], counts)
        centre = means[0] + my_part * (my_means[0] - means[0])
        self._sums = scale * (my_totals[1] * (my_means[1] - centre) - totals[1] * (means[1] - centre))
        # What the sums would be if the gap were 1.
        self._weights = scale * (my_totals[1] * (1 - my_part) + totals[1] * my_part)
        weights = self._weights.sum(axis=0)
        self.values = ratio(self._sums.sum(axis=0), weights)

        def squared(by_power: Floats, lean: Floats) -> Floats:
            """The sum of (h · (weight − lean))² · x, from the sums of x by powers of the weight."""
            sums: Floats = scale**2 * (by_power[2] - 2 * lean * by_power[1] + lean**2 * by_power[0]).clip(0)
            return sums

        lean = ratio(my_totals[1] - totals[1], counts)
        my_residuals = my_squares + my_totals * (my_means - centre - self.values * (1 - my_part)) ** 2
        residuals = squares + totals * (means - centre + self.values * my_part) ** 2
        leverages = np.array([squared(my_totals, lean), squared(totals, -lean)])
        noise = ratio((my_residuals[0] + residuals[0]).sum(axis=0), (counts - 1).clip(0).sum(axis=0))
        # An arm that has not yet shown its large payoffs looks steady, so the pair's noise is a floor.
        self.noise = np.sqrt(noise)
        self._variances = np.array(
            [squared(my_residuals, lean) + squared(residuals, -lean), noise * leverages.sum(axis=0)]
        )
        # So is the scatter of the stretches, which keeps one confounded stretch from deciding.
        scatter = ((self._sums - self.values * self._weights) ** 2).sum(axis=0)
        self.errors = ratio(np.sqrt(np.maximum(self._variances.sum(axis=1).max(axis=0), scatter)), weights)
        self.sizes = ratio(weights**2, leverages.sum(axis=1))
        decisions = (self._decisions * scale).sum(axis=0)
        self.coverage = ratio(
            np.array([(scale * each[1]).sum(axis=0) for each in (my_totals, totals)]), decisions
        )

    def recent(self, decisions: Floats) -> Recent:
        """Over the fewest newest stretches that hold so many decisions, for each pair."""
        kept = self._decisions[::-1].cumsum(axis=0)[::-1] - self._decisions < decisions
        sums, weights, own, usual = (np.array([self._sums, self._weights, *self._variances]) * kept).sum(
            axis=1
        )
        values, errors, usual = ratio(np.array([sums, np.maximum(own, usual) ** 0.5, usual**0.5]), weights)
        return Recent(values, errors, usual, weights > 0)

    @property
    def decisions(self) -> Floats:
        """(groups,): how many offered both."""
        decisions: Floats = self._decisions.sum(axis=0)
        return decisions

    def reversal(self, rivals: list[int], sign: float) -> int:
        """The stretch at which the gap to a rival most clearly changed its sign, or 0.

        A change in favour of `group` no longer counts once the whole log shows it ahead.
        """
        terms = np.array([sign * self._sums, self._weights, *self._variances])[:, :, rivals]
        earlier, later = terms.cumsum(axis=1)[:, :-1], terms[:, ::-1].cumsum(axis=1)[:, -2::-1]
        before, after = ratio(earlier[0], earlier[1]), ratio(later[0], later[1])
        before_error, after_error = (ratio(each[2:].max(axis=0) ** 0.5, each[1]) for each in (earlier, later))
        clear = math.sqrt(2 * math.log(500 * len(rivals)))
        change = ratio(np.abs(before - after), np.hypot(before_error, after_error))
        caught_up = (sign * self.values > clear * self.errors)[rivals] & (after > 0)
        found = (before * after < 0) & (np.abs(before) > clear * before_error) & (change > clear) & ~caught_up
        return int((change * found).max(axis=1).argmax()) + 1 if found.any() else 0


def _scale(table: Floats, mine: Floats, theirs: Floats, group: int, weighted: bool) -> Floats:
    """h, for each stretch and group, from both sides' totals by powers of the weight."""
    counts = table[:, :, 0, 0]
    blind = (table[:, :, 1, 0] == counts).all(axis=1)
    if weighted:
        shares = _expected_shares(counts)
        # This stretch's own probabilities would make a context count by how undecided it is.
        scale = ratio(shares[:, group, None] * shares, shares[:, group, None] + shares)
        scale[blind] = 0
    else:
        scale = ratio((mine[0] > 0) & (theirs[0] > 0), ratio(mine[2], mine[1]) + ratio(theirs[2], theirs[1]))
        # Without probabilities, nothing corrects a stretch within which the traffic moved.
        mixes = ratio(counts, counts.sum(axis=1, keepdims=True))
        mixes = np.concatenate([mixes[:1], mixes, mixes[-1:]])
        moved = np.abs(mixes[2:] - mixes[:-2])[blind]
        scale[blind] *= (1 - (moved[:, group, None] + moved) / 2) ** 2
    scale[:, group] = 0
    return scale
