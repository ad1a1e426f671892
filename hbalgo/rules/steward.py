"""Between one process's governor and the book that all processes share."""

import math
from collections.abc import Sequence

from hbalgo.auto.scorer import Scorer
from hbalgo.rules.accounts import Book
from hbalgo.rules.costs import Costs
from hbalgo.rules.governor import Governor, Tally
from hbalgo.rules.kinds import Rule
from hbalgo.rules.prices import Aim, Guidance, thrift


class Steward:
    """Its methods are for one thread.

    Attributes:
        costs: teach it the choices that `lesson` names, and then say that they are `taught`.
    """

    def __init__(self, rules: Sequence[Rule], dimension: int | None) -> None:
        self.governor = Governor(rules)
        self._priced = {index: rule for index, rule in enumerate(rules) if rule.metric is not None}
        self._dimension = dimension
        self._counts: dict[int, float] = {}
        self._first_lag = 0.0
        self._scorers: dict[str, Scorer] = {}
        self._worths: dict[str, float] = {}
        self.forget()

    def forget(self) -> None:
        """Learn the costs again. The present scorers serve until the next lesson has been `taught`."""
        self.costs = Costs({rule.metric or "" for rule in self._priced.values()}, self._dimension)
        self._taught_through = -math.inf

    def taught(self, through: float) -> None:
        self._taught_through, self._scorers = through, self.costs.scorers()
        self._worths = {metric: self.costs.worth(metric) for metric in self._scorers}

    def lesson(self, book: Book, heard_at: float) -> tuple[float, float] | None:
        """The times after which and through which choices have had most of their costs, and are new."""
        lags = [lag for rule in self._priced.values() if (lag := book[rule].lag()) is not None]
        if not lags:
            return None
        # The first costs to come are the quickest, so the first choices were taught too soon.
        if max(lags) > 2 * self._first_lag:
            self._first_lag = max(*lags, 0.5)
            self.forget()
        through = heard_at - max(lags)
        # Once a budget is spent, the newest choices no longer show which arms are dear.
        if not self.costs.learned:
            through = min(through, *(book[rule].costly_at or through for rule in self._priced.values()))
        return self._taught_through, through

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
        known, scorers = self.governor.guidance, self._scorers
        aims = {
            index: book[rule].aim(rule, now, heard_at, self._worths[rule.metric or ""], silence_counts)
            for index, rule in self._priced.items()
            if rule.metric in scorers
        }
        is_same = aims == known.aims and all(each is known.scorers.get(key) for key, each in scorers.items())
        self.governor.follow(known if is_same else Guidance(aims, scorers), adopt=True)

    def price(self, book: Book, rule: Rule) -> float | None:
        """What the policy believes one more unit of the metric to be worth. None until a cost is known.

        It is infinite where no price keeps the limit, so that decisions are handed to the cheapest arms.
        """
        if rule.metric is None or rule.metric not in self._worths:
            return None
        dial = book[rule].dial
        return math.inf if thrift(dial, True) else Aim(0, worth=self._worths[rule.metric]).price(dial)
