"""The policy's group against the control's, per unit."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hbalgo.facts import Goal
from hbalgo.offer import Floats
from hbalgo.statistics.accumulate.groups import SEEN, UNITS, GroupTotals
from hbalgo.statistics.accumulate.units import BUCKETS
from hbalgo.statistics.infer.gaps import ratio
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS, LEVEL, TIGHTEST_AT, Interval, difference_errors


@dataclass(frozen=True)
class VersusControl:
    """The policy's group minus the control's. `relative` is that over the size of the control's mean."""

    difference: float
    interval: Interval | None
    relative: float | None
    relative_interval: Interval | None
    verdict: Literal["better", "worse"] | None
    per: Literal["unit", "decision"]


class Differences:
    """In each of some windows of the log, from (windows, plain or times the factor, group, bucket) sums.

    Attributes:
        known: where both groups have a unit.
        influence: (windows, buckets): what each bucket adds to the error.
    """

    def __init__(self, values: Floats, units: Floats, seen: Floats, tested: float | None = None) -> None:
        """Where units are only sampled, a test of the difference `tested` need not know their number."""
        counts, centring = units[:, 0].sum(axis=2), seen.sum(axis=2)
        count = counts.sum(axis=1)
        # Each is (windows, plain or times the factor, bucket). Units that the census missed are not centred.
        centred = values.sum(axis=2) - ratio(values[:, 0].sum(axis=(1, 2)), count)[:, None, None] * centring
        exposed = units[:, :, 1] - ratio(counts[:, 1], count)[:, None, None] * centring
        weight = exposed[:, 1].sum(axis=1)
        self.known = (counts > 0).all(axis=1) & (weight > 0)
        self.values = ratio(centred[:, 1].sum(axis=1), weight)

        # A ramp counts a unit more than once, so few units are better told by their buckets.
        occupied = np.count_nonzero(seen[:, 0], axis=2)
        self._sizes = counts * np.where(occupied < BUCKETS / 4, ratio(occupied, seen[:, 0].sum(axis=2)), 1)
        sampled = count > seen[:, 0].sum(axis=(1, 2))
        about = self.values if tested is None else np.where(sampled, tested, self.values)
        residuals = centred - about[:, None, None] * exposed
        residuals -= residuals.mean(axis=2, keepdims=True)
        self.influence = ratio(residuals[:, 1], weight[:, None])
        # A group that has not yet shown its large values looks steady, so the noise of both is a floor.
        floor = ratio((residuals[:, 0] ** 2).sum(axis=1), count * weight)
        self.errors = np.sqrt(np.maximum((self.influence**2).sum(axis=1), floor))

    def margin(self, window: int, risk: float, tightest_at: float) -> tuple[float, float] | None:
        """That of a confidence sequence, and the standard errors in it."""
        sizes, error, value = self._sizes[window].tolist(), self.errors[window], self.values[window]
        if min(sizes) < FEWEST_OBSERVATIONS or not (error or value):
            return None
        errors = difference_errors(sizes, risk, BUCKETS, tightest_at)
        # Even a group that always paid the same may hide a few values like the other's.
        return math.hypot(errors * error, math.log(1 / risk) / min(sizes) * value), errors


class Contrast:
    """A reading of the groups over the whole log."""

    def __init__(self, groups: GroupTotals) -> None:
        self._sums = groups.whole()
        self.per: Literal["unit", "decision"] = "unit" if groups.has_units else "decision"
        self.short_group = groups.short_group

    def versus(self, column: int, goal: Goal | None) -> VersusControl | None:
        """None until both groups have a unit. Without a goal there is no verdict."""
        nothing = np.zeros((2, 2, BUCKETS))
        values, units, seen = (self._sums.get(each, nothing) for each in (column, UNITS, SEEN))
        found = Differences(values[None], units[None], seen[None])
        if not found.known[0]:
            return None
        difference, control = float(found.values[0]), float(values[1, 0].sum() / units[1, 0].sum())
        relative = difference / abs(control) if abs(control) > 1e-100 else None
        if (margins := found.margin(0, 1 - LEVEL, TIGHTEST_AT)) is None:
            return VersusControl(difference, None, relative, None, None, self.per)
        margin, errors = margins
        influence = errors * (values[1, 0] - control * units[1, 0]) / units[1, 0].sum()
        covariance = math.copysign(errors, control) * float(influence @ found.influence[0])
        ratios = _ratios(difference, margin**2, abs(control), float(influence @ influence), covariance)
        verdict: Literal["better", "worse"] | None = None
        if goal is not None and abs(difference) > margin:
            verdict = "better" if (difference > 0) == (goal == "maximize") else "worse"
        interval = difference - margin, difference + margin
        return VersusControl(difference, interval, relative, ratios, verdict, self.per)


def _ratios(
    above: float, above_square: float, below: float, below_square: float, product: float
) -> Interval | None:
    """Fieller's interval for above / below, from their squared margins and the like covariance."""
    curve = below**2 - below_square
    if curve <= 1e-200:
        return None
    middle = (above * below - product) / curve
    squared = middle * middle - (above**2 - above_square) / curve
    return (middle - squared**0.5, middle + squared**0.5) if 0 <= squared < math.inf else None
