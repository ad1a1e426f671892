"""Between one process's governor and the book that all processes share."""

import math
from collections.abc import Sequence

from hbalgo.rules.accounts import Book
from hbalgo.rules.costs import Costs
from hbalgo.rules.governor import Governor, Tally
from hbalgo.rules.kinds import Rule
from hbalgo.rules.prices import Aim, Guidance


class Steward:
    """Its methods are for one thread.

    Attributes:
        costs: teach it the choices that `lesson` names, and then set `taught_through`.
    """

    def __init__(self, rules: Sequence[Rule], dimension: int | None) -> None:
        self.governor = Governor(rules)
        self._priced = {index: rule for index, rule in enumerate(rules) if rule.metric is not None}
        self._dimension = dimension
        self._counts: dict[int, float] = {}
        self._first_lag = 0.0
        self.forget()

    def forget(self, *, at_once: bool = False) -> None:
        """Learn the costs again. Unless `at_once`, the present scorers serve until there are new ones."""
        if at_once:
            self.governor.follow(Guidance())
        self.costs = Costs({rule.metric or "" for rule in self._priced.values()}, self._dimension)
        self.taught_through = -math.inf

    def lesson(self, book: Book, heard_at: float) -> tuple[float, float] | None:
        """The times after which and through which choices have had most of their costs, and are new."""
        lags = [lag for rule in self._priced.values() if (lag := book[rule].lag()) is not None]
        if not lags:
            return None
        # The first costs to come are the quickest, so the first choices were taught too soon.
        if max(lags) > 2 * self._first_lag:
            self._first_lag = max(*lags, 0.5)
            self.forget()
        return self.taught_through, heard_at - max(lags)

    def record(self, book: Book, tallies: Sequence[Tally], first: float, last: float) -> None:
        """Of the decisions between two times.

        Each process pulls a shared dial towards its own, by its share of the choices since it last did.
        """
        for index, (rule, tally) in enumerate(zip(self.governor.rules, tallies, strict=True)):
            account = book[rule]
            if tally.count:
                # What a rule's account holds is no older than it.
                account.add(tally, max(first, account.opened), max(last, account.opened))
                account.tidy(rule, last)
            if tally.count > 0 and index in self.governor.dials:
                weight = tally.count / max(account.count - self._counts.get(index, 0), tally.count)
                account.dial += weight * (self.governor.dials[index] - account.dial)
            self._counts[index] = account.count

    def guide(self, book: Book, now: float, heard_at: float, *, silence_counts: bool = True) -> None:
        known = self.governor.guidance
        scorers = {**known.scorers, **self.costs.scorers()}
        aims = {
            index: book[rule].aim(rule, now, heard_at, self.costs.worth(rule.metric or ""), silence_counts)
            for index, rule in self._priced.items()
            if rule.metric in scorers
        }
        is_same = aims == known.aims and all(each is known.scorers.get(key) for key, each in scorers.items())
        self.governor.follow(known if is_same else Guidance(aims, scorers), adopt=True)

    def price(self, book: Book, rule: Rule) -> float | None:
        """What the policy believes one more unit of the metric to be worth. None until a cost is known."""
        if rule.metric is None or rule.metric not in self.governor.guidance.scorers:
            return None
        return Aim(0, worth=self.costs.worth(rule.metric)).price(book[rule].dial)
