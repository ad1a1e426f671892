"""The policy's group against the control's, per unit.

At a control share s, a value counts s times in the policy's group and s − 1 times in the control's. That
factor averages 0 over the draw of a unit's group, so neither the baseline nor a ramp can bias the sum.
"""

import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbalgo.facts import Goal
from hbalgo.offer import Floats
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS, LEVEL, Interval, difference_errors
from hbalgo.statistics.units import BUCKETS, Census, unit_hash

# Columns: the estimated number of units, those that were seen to be new, the payoff, and then the metrics.
_UNITS, _SEEN, PAYOFF, FIRST_METRIC = range(4)
_WAITING = 20_000
# The check of the groups' sizes looks back over an eighth of the units, within these limits.
_SHORTEST_MEMORY, _LONGEST_MEMORY = 500, 10_000
_CLEAR_IMBALANCE = 4.5


class Entry(NamedTuple):
    """One choice. `values` are pairs of a column and a number."""

    in_policy: bool
    share: float
    slot: int
    unit: str | None
    decision_id: str | None
    values: Sequence[tuple[int, float]]


@dataclass(frozen=True)
class VersusControl:
    """The policy's group minus the control's. `relative` is that over the size of the control's mean."""

    difference: float
    interval: Interval | None
    relative: float | None
    relative_interval: Interval | None
    verdict: Literal["better", "worse"] | None
    per: Literal["unit", "decision"]


class GroupTotals:
    """Both groups' sums in each bucket of units. Values are added one by one, whenever that is done."""

    def __init__(self) -> None:
        # (plain or times the factor, column, control or policy, bucket)
        self._sums = np.zeros((2, FIRST_METRIC, 2, BUCKETS))
        self._waiting = array("d")
        self._census = Census()
        self._units = 0
        # The recent sum of the units' factors, and its variance.
        self._imbalance = self._chance = 0.0

    def add(self, entry: Entry) -> None:
        """Its share is above 0 and below 1."""
        in_policy, share, slot, unit, decision_id, values = entry
        if unit is not None:
            key = unit_hash(unit)
            # A unit counts again under another share, which may give it the other group.
            units = self._census.count(key ^ hash(share) % 2**64)
        else:
            units = int(not slot)
            key = self._units + units if decision_id is None else unit_hash(decision_id)
        factor = share if in_policy else share - 1
        if units:
            values = [(_UNITS, units), (_SEEN, 1), *values]
            self._units += 1
            kept = 1 - 1 / min(max(self._units / 8, _SHORTEST_MEMORY), _LONGEST_MEMORY)
            self._imbalance = kept * self._imbalance + factor
            self._chance = kept * kept * self._chance + share * (1 - share)
        cell = in_policy * BUCKETS + key % BUCKETS
        for column, value in values:
            self._waiting.extend((2 * BUCKETS * column + cell, value, factor * value))
        if len(self._waiting) > _WAITING:
            self._add_waiting()

    def reading(self) -> "Contrast":
        self._add_waiting()
        # The 1 keeps a few units of a very small group from counting as clear.
        mismatch = abs(self._imbalance) > _CLEAR_IMBALANCE * math.sqrt(self._chance) + 1
        short = None if not mismatch else "control" if self._imbalance > 0 else "policy"
        return Contrast(self._sums.copy(), "unit" if self._census else "decision", short)

    def arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        self._add_waiting()
        return {
            f"{prefix}_sums": self._sums if self._sums.any() else np.zeros((2, 0, 2, BUCKETS)),
            f"{prefix}_census": self._census.array(),
            f"{prefix}_balance": np.array([self._units, self._imbalance, self._chance]),
        }

    def restore(self, arrays: Mapping[str, NDArray[Any]], prefix: str) -> None:
        self._sums, self._waiting = _widened(arrays[f"{prefix}_sums"], FIRST_METRIC), array("d")
        self._census.restore(arrays[f"{prefix}_census"])
        units, self._imbalance, self._chance = arrays[f"{prefix}_balance"].tolist()
        self._units = int(units)

    def _add_waiting(self) -> None:
        if not self._waiting:
            return
        cells, *values = np.array(self._waiting).reshape(-1, 3).T
        self._waiting = array("d")
        self._sums = _widened(self._sums, int(cells.max()) // (2 * BUCKETS) + 1)
        for sums, added in zip(self._sums, values, strict=True):
            np.add.at(sums.reshape(-1), cells.astype(np.intp), added)


@dataclass(frozen=True)
class Contrast:
    """A reading of the totals. `short_group` has lately had clearly fewer units than its share."""

    sums: Floats
    per: Literal["unit", "decision"]
    short_group: str | None

    def versus(self, column: int, goal: Goal | None, risk: float = 1 - LEVEL) -> VersusControl | None:
        """None until both groups have a unit. Without a goal there is no verdict."""
        sums = _widened(self.sums, column + 1)
        values, units, seen = sums[:, column], sums[:, _UNITS], sums[:, _SEEN]
        counts = units[0].sum(axis=1)
        if not counts.all():
            return None
        # Each is (plain or times the factor, bucket). Units that the census did not see are not centred.
        centred = values.sum(axis=1) - values[0].sum() / counts.sum() * seen.sum(axis=1)
        exposed = units[:, 1] - counts[1] / counts.sum() * seen.sum(axis=1)
        weight = float(exposed[1].sum())
        if weight <= 0:
            return None
        difference = float(centred[1].sum()) / weight
        control = float(values[1, 0].sum() / units[1, 0].sum())
        relative = difference / abs(control) if abs(control) > 1e-100 else None

        # A ramp counts a unit more than once, so few units are better told by their buckets.
        occupied = np.count_nonzero(seen[0], axis=1)
        sizes = np.where(occupied < BUCKETS / 4, occupied, seen[0].sum(axis=1))
        residuals = centred - difference * exposed
        residuals -= residuals.mean(axis=1, keepdims=True)
        plain, influence = residuals[0], residuals[1] / weight
        # A group that has not yet shown its large values looks steady, so the noise of both is a floor.
        variance = max(float(influence @ influence), float(plain @ plain) / counts.sum() / weight)
        if sizes.min() < FEWEST_OBSERVATIONS or not (variance or difference):
            return VersusControl(difference, None, relative, None, None, self.per)
        errors = difference_errors(sizes.tolist(), risk, most=BUCKETS)
        # Even a group that always paid the same may hide a few values like the other's.
        margin = math.hypot(errors * variance**0.5, math.log(1 / risk) / sizes.min() * difference)
        interval = difference - margin, difference + margin

        control_influence = errors * (values[1, 0] - control * units[1, 0]) / units[1, 0].sum()
        covariance = math.copysign(errors, control) * float(control_influence @ influence)
        ratios = _ratios(
            difference, margin**2, abs(control), float(control_influence @ control_influence), covariance
        )
        verdict: Literal["better", "worse"] | None = None
        if goal is not None and abs(difference) > margin:
            verdict = "better" if (difference > 0) == (goal == "maximize") else "worse"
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


def _widened(sums: Floats, columns: int) -> Floats:
    missing = columns - sums.shape[1]
    return sums if missing <= 0 else np.pad(sums, ((0, 0), (0, missing), (0, 0), (0, 0)))
