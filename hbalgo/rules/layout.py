"""Which arms may fill a decision's next slot: what pins, exclusions and `per_decision` leave."""

from collections import Counter
from collections.abc import Hashable, Sequence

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
        self._left, self._open = np.ones((2, len(arms)), np.bool_)
        self._used: Counter[_Group] = Counter()
        self._steps = 0
        self.free = count
        self.broke: set[int] = set()
        if offer.excluded:
            self._open[[arms.index[arm] for arm in offer.excluded]] = False
        self._included = self._open.copy()
        # By arm, the groups that it is in.
        self._groups: list[tuple[_Group, ...]] = [()] * len(arms)
        for index, (_, values) in self._limits.items():
            for value, places in values.holders.items():
                for place in places:
                    self._groups[place] += ((index, value),)
        self._width = max(map(len, self._groups))
        for arm in offer.pins.values():
            self.take(arms.index[arm])

    def take(self, place: int) -> None:
        self._left[place] = self._open[place] = False
        self.free -= 1
        for group in self._groups[place]:
            self._used[group] += 1
            if self._room(group) <= 0:
                self._open[self._holders(group)] = False
            if self._room(group) < 0:
                self.broke.add(group[0])

    def allowed(self) -> Mask:
        """Those that leave a way to fill the other slots. If there are none, those that break the least."""
        if not np.count_nonzero(self._open):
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
            if (groups := self._groups[place]) not in verdicts and self._steps < _MOST_STEPS:
                verdicts[groups] = self._fit_with(place, [at for at in places if at != place], self.free - 1)
            safe[place] = verdicts.get(groups, False)
        return safe if safe.any() else self._open.copy()

    def sparing(self, allowed: Mask, wanted: Mask) -> Mask:
        """Without the other arms that would take the last room from all the wanted ones."""
        if not self._limits or not (places := wanted.nonzero()[0].tolist()):
            return allowed
        spared = allowed.copy()
        for group in set(self._groups[places[0]]).intersection(*map(self._groups.__getitem__, places)):
            if self._room(group) == 1:
                spared[self._holders(group)] = False
        return spared | wanted

    def losses(self, chances: Floats) -> Floats:
        """(K,) the chance that a draw by `chances` takes each arm, or the last room of one of its groups."""
        last = {
            (index, value)
            for index, (most, values) in self._limits.items()
            for value in (values.holders if most == 1 else [of for at, of in self._used if at == index])
            if self._room((index, value)) == 1
        }
        if not last:
            return chances
        each, lost, sums = chances.tolist(), chances.copy(), dict[tuple[_Group, ...], float]()
        for place in {place for group in last for place in self._holders(group)}:
            if (full := tuple(filter(last.__contains__, self._groups[place]))) not in sums:
                sums[full] = sum(map(each.__getitem__, {at for group in full for at in self._holders(group)}))
            lost[place] = sums[full]
        return lost

    def _fit_in_order(self, places: list[int], count: int) -> bool:
        """Whether taking each arm that has room gives so many."""
        before = self._used.copy()
        for place in places:
            if count and self._has_room(place):
                self._used.update(self._groups[place])
                count -= 1
        self._used = before
        return not count

    def _fit_with(self, place: int, others: list[int], count: int) -> bool:
        """Whether so many of the others fit beside the arm."""
        self._used.update(self._groups[place])
        others, fits = list(filter(self._has_room, others)) if count else [], not count
        self._steps += 1 + len(others)
        tried: set[tuple[_Group, ...]] = set()
        for at, other in enumerate(others):
            if fits or len(others) - at < count or (at and self._steps > _MOST_STEPS):
                break
            if (groups := self._groups[other]) not in tried:
                tried.add(groups)
                fits = self._fit_with(other, others[at + 1 :], count - 1)
        self._used.subtract(self._groups[place])
        return fits

    def _has_room(self, place: int) -> bool:
        return all(self._room(group) > 0 for group in self._groups[place])

    def _holders(self, group: _Group) -> list[int]:
        return self._limits[group[0]][1].holders[group[1]]

    def _room(self, group: _Group) -> int:
        return self._limits[group[0]][0] - self._used.get(group, 0)
