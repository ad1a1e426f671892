"""Which arms may fill a decision's next slot: what pins, exclusions and `per_decision` leave."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from hbalgo.offer import Floats, Offer
from hbalgo.rules.kinds import Rule
from hbalgo.rules.members import Mask, values_of

# Whether the slots can be filled is as hard as packing sets, so the search gives up after so many steps.
_MOST_STEPS = 20_000

# A `per_decision` rule's index and one value of its feature.
_Group = tuple[int, Hashable]


class Layout:
    """A decision as it fills. Pinned arms count from the start.

    Attributes:
        free: how many slots are still to be drawn.
        broke: the indices of the `per_decision` rules that the arms so far break.
    """

    def __init__(self, offer: Offer, count: int, rules: Sequence[Rule]) -> None:
        arms = offer.arms
        self._limits = {
            index: (rule.per_decision, values_of(arms, rule.feature))
            for index, rule in enumerate(rules)
            if rule.per_decision and rule.feature is not None
        }
        self._left, self._open = np.ones(len(arms), np.bool_), np.ones(len(arms), np.bool_)
        self._used: Counter[_Group] = Counter()
        self._steps = 0
        # The most groups that one arm is in.
        self._width = sum(max(map(len, values.of_arms)) for _, values in self._limits.values())
        self.free = count
        self.broke: set[int] = set()
        if offer.excluded:
            self._open[[arms.index[arm] for arm in offer.excluded]] = False
        self._included = self._open.copy()
        for arm in offer.pins.values():
            self.take(arms.index[arm])

    def take(self, place: int) -> None:
        self._left[place] = self._open[place] = False
        self.free -= 1
        for group in self._groups(place):
            self._used[group] += 1
            if self._room(group) <= 0:
                self._open[self._holders(group)] = False
            if self._room(group) < 0:
                self.broke.add(group[0])

    def allowed(self) -> Mask:
        """Those that leave a way to fill the other slots. If there are none, those that break the least."""
        if not self._open.any():
            included = self._left & self._included
            return included if included.any() else self._left.copy()
        # While each arm is in one group at most, no choice leaves less room than another.
        if self._width <= 1 or self.free == 1:
            return self._open.copy()
        places = self._open.nonzero()[0].tolist()
        # Any arm displaces at most `_width` of a set that fits, so a large enough set vouches for them all.
        if self._fit_in_order(places, self.free - 1 + self._width):
            return self._open.copy()
        verdicts: dict[tuple[_Group, ...], bool] = {}
        safe, self._steps = np.zeros(len(self._open), np.bool_), 0
        for place in places:
            if (groups := tuple(self._groups(place))) not in verdicts and self._steps < _MOST_STEPS:
                verdicts[groups] = self._fit_with(place, [at for at in places if at != place], self.free - 1)
            safe[place] = verdicts.get(groups, False)
        return safe if safe.any() else self._open.copy()

    def losses(self, chances: Floats) -> Floats:
        """(K,) the chance that a draw by `chances` takes each arm, or the last room of one of its groups."""
        if not self._limits:
            return chances
        lost = chances.copy()
        fills = {
            place: full
            for place in self._open.nonzero()[0].tolist()
            if (full := tuple(group for group in self._groups(place) if self._room(group) == 1))
        }
        sums = {
            full: chances[list({at for group in full for at in self._holders(group)})].sum()
            for full in set(fills.values())
        }
        lost[list(fills)] = [sums[full] for full in fills.values()]
        return lost

    def _fit_in_order(self, places: list[int], count: int) -> bool:
        """Whether taking each arm that has room gives so many."""
        before = self._used.copy()
        for place in places:
            if count and self._has_room(place):
                self._used.update(self._groups(place))
                count -= 1
        self._used = before
        return not count

    def _fit_with(self, place: int, others: list[int], count: int) -> bool:
        """Whether so many of the others fit beside the arm."""
        self._used.update(self._groups(place))
        others, fits = list(filter(self._has_room, others)) if count else [], not count
        self._steps += 1 + len(others)
        tried: set[tuple[_Group, ...]] = set()
        for at, other in enumerate(others):
            if fits or len(others) - at < count or (at and self._steps > _MOST_STEPS):
                break
            if (groups := tuple(self._groups(other))) not in tried:
                tried.add(groups)
                fits = self._fit_with(other, others[at + 1 :], count - 1)
        self._used.subtract(self._groups(place))
        return fits

    def _has_room(self, place: int) -> bool:
        return all(self._room(group) > 0 for group in self._groups(place))

    def _groups(self, place: int) -> Iterator[_Group]:
        return ((index, value) for index, (_, of) in self._limits.items() for value in of.of_arms[place])

    def _holders(self, group: _Group) -> list[int]:
        return self._limits[group[0]][1].holders[group[1]]

    def _room(self, group: _Group) -> int:
        return self._limits[group[0]][0] - self._used[group]
