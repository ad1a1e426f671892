"""What a deciding process remembers from one decision to the next: a dial for each share and each price.

A dial moves with each decision by how far that was over the limit, so the excess over any run of
decisions is at most the dial's range over its step. Limits that every process keeps hold for them all.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hbalgo.rules.kinds import Rule
from hbalgo.rules.prices import TOP, Guidance

_SHARE_STEP = 0.02
_SHORT_STEP, _LONG_STEP = 0.003, 0.2


class Use(NamedTuple):
    """What one decision did under one rule.

    Attributes:
        size: the choices, for a metric; otherwise 1.
        amount: the expected metric of the arms chosen; or 1 if it has an arm whose share is limited; or the
            most choices that share a value, or that the unit has had of a chosen arm.
        mean: for a metric, `amount` on average over the draw, if that is known.
    """

    size: int
    amount: float
    mean: float | None = None


@dataclass
class Tally:
    """Of one rule's decisions: the sums of their `Use`s, the largest amount, and how many broke it."""

    count: float = 0
    amount: float = 0.0
    most: float = 0.0
    broken: float = 0


class Governor:
    """Threads may share one.

    Attributes:
        bans, demands: by a share's index, the chance that a decision must do without its arms, or must have
            one. Below 0 they keep a little credit.
        dials: by the index of a metric's rule; see `prices`.
        spreads: likewise, the largest recent gap between the costs of one offer's arms.
    """

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules, self.guidance = rules, Guidance()
        # `per_unit` acts through an offer's exclusions alone.
        self.shapes_draws = any(not rule.per_unit for rule in rules)
        # These starts keep the limits whatever the policy does, even in a process that decides only once.
        self.bans = {index: 1 - rule.most for index, rule in enumerate(rules) if rule.most < 1}
        self.demands = {index: rule.least for index, rule in enumerate(rules) if rule.least}
        self.dials: dict[int, float] = {}
        self.spreads: dict[int, float] = {}
        self._sizes, self._leans, self._steps = [0.0] * len(rules), [0.0] * len(rules), [0] * len(rules)
        self._tallies = [Tally() for _ in rules]
        self._followed = [0] * len(rules)
        self._lock = threading.Lock()

    def follow(self, guidance: Guidance, *, adopt: bool = False) -> None:
        """A price that this process has begun to search for stays its own, unless it must `adopt` them."""
        with self._lock:
            if guidance.aims != self.guidance.aims:
                self._followed = [0] * len(self.rules)
            for index, aim in guidance.aims.items():
                # After a jump, as at the turn of a period, the past says nothing of which way to go.
                if abs(aim.target - self.guidance.aims.get(index, aim).target) > abs(aim.target) / 2:
                    self._steps[index] = 0
            given = {index: aim.dial for index, aim in guidance.aims.items()}
            self.dials, self.guidance = self.dials | given if adopt else given | self.dials, guidance

    def has_spent_all(self, index: int) -> bool:
        """Of its allowance, most of which it may spend only at twice the pace."""
        aim, tally = self.guidance.aims.get(index), self._tallies[index]
        return aim is not None and tally.amount >= min(
            aim.allowance, aim.allowance / 5 + 2 * aim.target * tally.count
        )

    def note(self, uses: Mapping[int, Use], broke: Sequence[int], sign: int = 1) -> None:
        """Count a decision of this process. With a `sign` of -1, take back one that was not kept."""
        self.count(uses, broke, sign)
        with self._lock:
            for index, use in uses.items():
                if index in self.bans:
                    self.bans[index] = _turned(self.bans[index], sign * (use.amount - self.rules[index].most))
                if index in self.demands:
                    lack = self.rules[index].least - use.amount
                    self.demands[index] = _turned(self.demands[index], sign * lack)

    def count(self, uses: Mapping[int, Use], broke: Sequence[int], sign: int = 1) -> None:
        """As `note`, for a decision whose shares another process sees to."""
        with self._lock:
            for index, use in uses.items():
                tally, aim = self._tallies[index], self.guidance.aims.get(index)
                was_spent = self.has_spent_all(index)
                self._followed[index] += sign * use.size
                tally.count += sign * use.size
                tally.amount += sign * use.amount
                tally.most = max(tally.most, sign * use.amount)
                tally.broken += sign * (index in broke)
                if aim is not None and use.mean is not None and not was_spent:
                    self._turn_price(index, use.mean / use.size - aim.after(self._followed[index]), sign)

    def _turn_price(self, index: int, excess: float, sign: int) -> None:
        """Dual descent, scaled by the usual excess. Steps are long while the excess keeps its sign."""
        steps = self._steps[index] = self._steps[index] + 1
        size = self._sizes[index] = _averaged(self._sizes[index], abs(excess), min(steps, 50))
        lean = self._leans[index] = _averaged(self._leans[index], excess, min(steps, 50))
        if size:
            turn = sign * (_SHORT_STEP + _LONG_STEP * (lean / size) ** 2) * excess / size
            self.dials[index] = min(max(self.dials[index] + min(max(turn, -1), 1), -0.5), TOP + 0.5)

    def hand_over(self) -> list[Tally]:
        """By rule, what has been counted since the last call."""
        with self._lock:
            tallies, self._tallies = self._tallies, [Tally() for _ in self.rules]
        return tallies


def _turned(dial: float, excess: float) -> float:
    return min(max(dial + _SHARE_STEP * excess, -0.5), 1)


def _averaged(mean: float, value: float, count: int) -> float:
    return mean + (value - mean) / count
