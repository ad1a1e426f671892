"""What all deciding processes have done under one rule, and what that leaves for the next choice.

Costs come late, so the choices are kept by stretches of time. What a stretch has still to report follows
from its expected cost and the delays so far, as an insurer reserves for claims (Benktander's method).
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hbalgo.offer import Floats
from hbalgo.rules.governor import Tally
from hbalgo.rules.kinds import Rule
from hbalgo.rules.prices import START, Aim

_HOUR, _DAY = 3600, 86_400
_SHORTEST_STRETCH = 0.1
# Delays are counted in bins whose upper edges rise by a root of two, from 10 ms to over a year.
_DELAYS = 0.01 * 2 ** (np.arange(64) / 2)
_EDGES = np.append(0, _DELAYS)
# Expected costs are held against about so many of the newest reported ones.
_CALIBRATING = 150
_FADE, _OUTLIER = 1 - 1 / 2000, 30
_START, _END, _COUNT, _EXPECTED, _REPORTED, _MOST, _BROKEN = range(7)


class Standing(NamedTuple):
    """`value` is in the rule's own terms, and None if nothing has been counted."""

    value: float | None
    holds: bool


class _Reserves(NamedTuple):
    """By stretch, the share of its cost that has had time to come, and what is still to come.

    `ratio` is what one unit of expected cost turns out to cost.
    """

    ripe: Floats
    awaited: Floats
    ratio: float


@dataclass
class Account:
    """Plain numbers, to be stored as JSON.

    Attributes:
        opened: the time from which choices have been counted.
        stretches: rows of start, end, count, expected amount, reported amount, largest amount and broken
            decisions, oldest first. Older ones are longer.
        delays: the size of the reported costs, by their delay.
        squares, logarithms, reports: the sums of their squares and logarithms, and their number. These and
            `delays` fade, and count an outlier as less than it is.
        costly_at: the time of the newest decision that has had a cost.
        count: all that the stretches have ever counted.
        answered: under `max_mean`, how many of those choices have had feedback.
        uncounted_through: what was reported up to this time has still to be added.
    """

    opened: float
    stretches: list[list[float]] = field(default_factory=list)
    delays: list[float] = field(default_factory=list)
    squares: float = 0.0
    logarithms: float = 0.0
    reports: float = 0.0
    costly_at: float = 0.0
    count: float = 0
    answered: float = 0
    dial: float = START
    uncounted_through: float | None = None

    def add(self, tally: Tally, first: float, last: float) -> None:
        """Decisions that were made between two times, evenly as far as is known."""
        times = np.linspace(last, first, min(1 + int(abs(last - first) / _SHORTEST_STRETCH), 8)).tolist()
        for time in reversed(times):
            row = self._stretch(time)
            row[_COUNT] += tally.count / len(times)
            row[_EXPECTED] += tally.amount / len(times)
        row[_MOST] = max(row[_MOST], tally.most)
        row[_BROKEN] += tally.broken
        self.count += tally.count

    def report(self, amount: float, decided_at: float) -> None:
        self._stretch(decided_at)[_REPORTED] += amount

    def hear(self, amount: float, decided_at: float, delay: float) -> None:
        """Learn how large costs are, and how late."""
        if amount:
            size = min(abs(amount), _OUTLIER * self._typical or math.inf)
            place = min(int(_DELAYS.searchsorted(delay)), len(_DELAYS) - 1)
            self.delays = [_FADE * each for each in self.delays] + [0.0] * (place + 1 - len(self.delays))
            self.delays[place] += size
            self.squares = _FADE * self.squares + size**2
            self.logarithms = _FADE * self.logarithms + math.log(abs(amount))
            self.costly_at = max(self.costly_at, decided_at)
            self.reports = _FADE * self.reports + 1

    def _stretch(self, time: float) -> list[float]:
        """No new one crosses the turn of an hour, so that each lies in one period."""
        at = bisect_right(self.stretches, time, key=lambda row: row[_START])
        if at:
            row = self.stretches[at - 1]
            is_near = time - row[_START] < _SHORTEST_STRETCH and time // _HOUR == row[_START] // _HOUR
            if is_near or time <= row[_END]:
                row[_END] = max(row[_END], time)
                return row
        self.stretches.insert(at, [time, time, 0, 0, 0, 0, 0])
        return self.stretches[at]

    def tidy(self, rule: Rule, now: float) -> None:
        """Join stretches that are short for their age. The last day keeps its hours, for the daily tide."""
        start = rule.period_at(now)[0] if rule.period else self.opened
        kept: list[list[float]] = []
        for row in self.stretches:
            last, age = kept[-1] if kept else None, now - row[_END]
            if (
                last is None
                or row[_END] - last[_START] > age / 4
                or last[_START] < start <= row[_END]
                or (age < _DAY and last[_START] // _HOUR != row[_END] // _HOUR)
            ):
                kept.append(row)
                continue
            last[_END], last[_MOST] = row[_END], max(last[_MOST], row[_MOST])
            for column in (_COUNT, _EXPECTED, _REPORTED, _BROKEN):
                last[column] += row[column]
        self.stretches = kept

    def lag(self) -> float | None:
        """Just under the delay within which nine tenths of the costs have come. None until one has."""
        sums = np.cumsum(self.delays)
        return float(_EDGES[sums.searchsorted(0.9 * sums[-1])]) if any(self.delays) else None

    def aim(self, rule: Rule, now: float, heard_at: float, worth: float, silence_counts: bool = True) -> Aim:
        """`heard_at` is the time of the last feedback. Unless silence counts, a mean leaves it out."""
        rows, reserves = self._rows(), self._reserves(heard_at)
        ratio = reserves.ratio
        if rule.max_mean is not None:
            ripe = float(rows[_COUNT] @ reserves.ripe)
            counted = 1 if silence_counts else min((self.answered + 1) / (ripe + 1), 1)
            extra, horizon = self._under_mean(limit := rule.max_mean * counted, rows, reserves)
            return Aim(limit / ratio, math.inf, self.dial, worth * ratio, extra / ratio, horizon)
        start, end = rule.period_at(now)
        left = 0 if self.uncounted_through else self._left(rule.budget or 0, rows[_START] >= start, reserves)
        # A burst of traffic gets a tenth before the account has heard of it, and more in the last seconds.
        allowance = left * min(max(2 / (end - now), 0.1), 0.4)
        return Aim(
            left / self._choices_to_come(now, end - now) / ratio, allowance / ratio, self.dial, worth * ratio
        )

    def _rows(self) -> Floats:
        return np.array(self.stretches, np.float64).reshape(-1, 7).T

    @property
    def _typical(self) -> float:
        return math.exp(self.logarithms / self.reports) if self.reports else 0.0

    @property
    def _lump(self) -> float:
        """The size of the cost that a unit of spending comes in. A sum's variance is the sum times this."""
        return self.squares / (sum(self.delays) or 1)

    def _reserves(self, heard_at: float) -> _Reserves:
        """Ages end at the last feedback, so that a sender that has stopped does not look like saving."""
        rows, lump = self._rows(), self._lump
        expected, reported = rows[_EXPECTED], rows[_REPORTED]
        shares = np.cumsum([0.0, *self.delays]) / (sum(self.delays) or 1)
        ages = heard_at - (rows[_START] + rows[_END]) / 2
        ripe = np.interp(ages, _EDGES[: len(shares)], shares)
        # Choices from before the metric had a scorer were expected to cost nothing, and say nothing of it.
        due, seen = (expected * ripe)[::-1], np.where(expected != 0, reported, 0)[::-1]
        fades = np.exp(-(np.abs(due).cumsum() - np.abs(due)) / (_CALIBRATING * lump or 1))
        real, foreseen = fades @ seen + 3 * lump, fades @ due + 3 * lump
        ratio = min(max(real / foreseen, 0.1), 10) if real > 0 and foreseen > 0 else 1.0
        return _Reserves(ripe, (1 - ripe) * (reported + (1 - ripe) * ratio * expected), float(ratio))

    def _under_mean(self, limit: float, rows: Floats, reserves: _Reserves) -> tuple[float, float]:
        """What is over the limit is saved again, within an eighth as many choices as there have been.

        What is under it is spent only slowly, so that a cheap year does not pay for a dear month.
        """
        rows, awaited = rows[:, rows[_END] >= self.opened], reserves.awaited[rows[_END] >= self.opened]
        count, waiting = rows[_COUNT].sum(), float(self._rows()[_COUNT] @ (1 - reserves.ripe))
        horizon = max(count / 8, waiting, 50)
        margin = min(math.sqrt(self._lump * abs(limit) * (horizon / 2 + waiting)), 0.03 * abs(limit) * count)
        excess = rows[_REPORTED].sum() + awaited.sum() + margin - limit * count
        return float(min(-excess / horizon, abs(limit) * max(300 / (count + 300), 0.03))), float(horizon)

    def _left(self, budget: float, in_period: Floats, reserves: _Reserves) -> float:
        """It keeps back two standard deviations of what is awaited, and room for one more cost."""
        awaited, lump = max(float(reserves.awaited @ in_period), 0), self._lump
        doubt = 2 * math.sqrt(lump * awaited + (awaited / 10) ** 2)
        margin = max(min(doubt, 0.07 * budget), min(self._typical, budget / 2) - 0.02 * budget)
        return max(budget - float(self._rows()[_REPORTED] @ in_period) - awaited - margin, 0.0)

    def _choices_to_come(self, now: float, seconds: float) -> float:
        """As many as yesterday in the same hours, or else as in the time just past. A surge counts too."""
        rows = self._rows()
        rows = rows[:, rows[_COUNT] > 0]
        if not rows.size:
            return math.inf
        times = np.append(min(self.opened, rows[_START, 0]), rows[_END])
        counts = np.append(0, rows[_COUNT].cumsum())

        def between(first: float, last: float) -> float:
            return float(np.interp(last, times, counts) - np.interp(first, times, counts))

        def rate(span: float) -> float:
            enough = times[max(counts.searchsorted(counts[-1] - 30, side="right") - 1, 0)]
            first = max(min(now - span, enough), times[0])
            return between(first, now) / max(float(now - first), _SHORTEST_STRETCH)

        # Traffic may fall so low that the rest cannot be spent, so a guess leans towards spending early.
        usual = 0.85 * rate(seconds / 12) * seconds
        if seconds > _HOUR and now - times[0] > _DAY:
            days, rest = divmod(seconds, _DAY)
            usual = days * between(now - _DAY, now) + between(now - _DAY, now - _DAY + rest)
        return max(usual, rate(min(seconds, now - times[0]) / 20) * seconds / 3, 1)

    def standing(self, rule: Rule, now: float, silence_counts: bool = True) -> Standing:
        """By what has been reported."""
        rows = self._rows()
        since = rule.period_at(now)[0] if rule.period else self.opened
        own = rows[_END] >= since
        count, expected, reported, broken = rows[[_COUNT, _EXPECTED, _REPORTED, _BROKEN]][:, own].sum(axis=1)
        if rule.budget is not None:
            return Standing(float(reported), bool(reported <= 1.02 * rule.budget))
        if rule.max_mean is not None:
            count = max(self.count, self.answered) if silence_counts else self.answered
        if count <= 0:
            return Standing(None, True)
        if rule.max_mean is not None:
            mean = float(reported / count)
            return Standing(mean, mean <= rule.max_mean + 0.03 * abs(rule.max_mean))
        if rule.kind != "share":
            return Standing(float(rows[_MOST, own].max()), bool(broken <= 0))
        share, slack = float(expected / count), max(0.02, 1 / count**0.5 if count < 500 else 0)
        return Standing(share, bool(rule.least - slack <= share <= rule.most + slack))


@dataclass
class Book:
    """An experiment's accounts, by their rules' keys. One that is missing is opened as of `opened`."""

    opened: float
    accounts: dict[str, Account] = field(default_factory=dict)

    def __getitem__(self, rule: Rule) -> Account:
        return self.accounts.get(rule.key) or self.accounts.setdefault(rule.key, Account(self.opened))

    def amend(self, before: Sequence[Rule], after: Sequence[Rule], now: float) -> None:
        """A new rule counts from now on. Later reports must have later times."""
        kept = {rule.key: self[rule] for rule in before}
        self.accounts = {
            rule.key: kept.get(rule.key) or Account(now, uncounted_through=now if rule.metric else None)
            for rule in after
        }

    def charge(
        self, rule: Rule, amount: float, decided_at: float, delay: float | None, is_first: bool = False
    ) -> None:
        """A reported cost or, with no `delay`, a change to one. `is_first`: of its choice's feedback."""
        account = self[rule]
        if delay is not None:
            account.hear(amount, decided_at, delay)
        account.answered += is_first and decided_at >= account.opened
        if amount and (rule.budget is not None or decided_at >= account.opened):
            account.report(amount, decided_at)
