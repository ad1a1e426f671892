"""The draw under rules.

Shares and metrics each restrict some of the decisions. One number from 0 to 1 stands for which restrictions
a decision has, which makes a few plans. No plan is ever drawn: each slot is drawn from their mixture, given
the slots before it, so the logged probability has no hidden coin behind it.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hbalgo.auto.explore import Beliefs
from hbalgo.auto.policy import Auto
from hbalgo.errors import InvalidInput
from hbalgo.offer import Floats, Offer
from hbalgo.policy import Choice, Policy, choose_and_explain, draw
from hbalgo.rules.governor import Governor, Use
from hbalgo.rules.kinds import Rule
from hbalgo.rules.layout import Layout
from hbalgo.rules.members import Mask, members, values_of
from hbalgo.rules.prices import thrift

_NO_RULES = Governor([])


class Ruling(NamedTuple):
    """A decision.

    Attributes:
        first: (K,) the distribution that the first choice was drawn from.
        broke: the indices of the rules that the offer could not meet.
        survival: for each choice, the chance that the slots before it left its arm free to be chosen.
            Evaluation needs it. Empty if there is one slot, or nothing ruled the decision.
        uses: by a rule's index, what the governor was told.
    """

    choices: list[Choice]
    first: Floats
    broke: Sequence[int] = ()
    survival: Sequence[float] = ()
    uses: dict[int, Use] = {}  # noqa: RUF012


def decide(
    policy: Policy[Any], offer: Offer, count: int, rng: np.random.Generator, governor: Governor | None = None
) -> Ruling:
    """As `hbalgo.choose`, under the offer's pins and exclusions and the governor's rules."""
    if not ((governor and governor.shapes_draws) or offer.pins or offer.excluded):
        return Ruling(*choose_and_explain(policy, offer, count, rng))
    policy.check_offer(offer)
    drawing = Drawing(policy, offer, count, rng, governor)
    for _ in drawing.slots():
        pass
    return drawing.finish()


def check_pins(offer: Offer, count: int) -> None:
    if (last := max(offer.pins, default=0)) >= count:
        field = "pins" if offer.pins else "count"
        raise InvalidInput(f"{field}: slot {last} needs a `count` of at least {last + 1}, not {count}")


class _Plan(NamedTuple):
    """Indices of rules: shares whose arms it must have or avoid, and metrics that it must save."""

    demanded: list[int]
    banned: list[int]
    saved: list[int]


class Drawing:
    """One decision. Go through its `slots`, then `finish` it.

    Attributes:
        costs: by the index of a metric's rule, once the metric has a scorer.
    """

    def __init__(
        self,
        policy: Any,
        offer: Offer,
        count: int,
        rng: np.random.Generator,
        governor: Governor | None,
        shown: Offer | None = None,
    ) -> None:
        """`shown` is the offer as the policy sees it, if that has less than the rules need."""
        check_pins(offer, count)
        self._offer, self._rng, self._count = offer, rng, min(count, len(offer.arms))
        self._governor = governor = governor or _NO_RULES
        self._layout = Layout(offer, self._count, governor.rules)
        self._members = {
            index: found
            for index in {*governor.bans, *governor.demands}
            if (found := members(governor.rules[index], offer.arms)) is not None
        }
        guidance, believes = governor.guidance, isinstance(policy, Auto)
        by_metric = guidance.estimates(offer)
        self._aims = guidance.aims
        self.costs = {index: by_metric[governor.rules[index].metric or ""] for index in self._aims}
        self._spent = [index for index in self.costs if governor.has_spent_all(index)]
        self._thrift = {index: thrift(governor.dials[index], believes) for index in self.costs}
        self._among = (self._pricing if believes else self._asking)(policy, shown or offer)
        self._plans, self._weights = self._planned()
        pinned = [offer.arms.index[arm] for arm in offer.pins.values()]
        self._has = {index for index, own in self._members.items() if pinned and own[pinned].any()}
        # The shares that had no way to be met.
        self._forced = {index for index in self._has if governor.bans.get(index, 0) > 0}
        self._reachable: set[int] = set()
        self._places: list[int] = []
        self._chances: list[Floats] = []
        self._survival: list[float] = []

    def _asking(self, policy: Policy[Any], offer: Offer) -> Callable[[Any], Floats]:
        rng = self._rng
        return lambda places: policy.probabilities(
            offer if len(places) == len(offer.arms) else offer.only(places.tolist()), rng
        )

    def _pricing(self, policy: Auto, offer: Offer) -> Callable[[Any], Floats]:
        scored, exploration = policy.scored(offer), policy.scorer.exploration
        beliefs, is_priced = scored.own_beliefs, False
        for index, (means, variances) in self.costs.items():
            if price := self._aims[index].price(self._governor.dials[index]):
                rate, is_priced = beliefs.slopes * price, True
                beliefs = Beliefs(
                    beliefs.utilities - rate * means, beliefs.variances + rate**2 * variances, *beliefs[2:]
                )

        def among(places: Any) -> Floats:
            if len(places) < len(offer.arms):
                return exploration.probabilities(beliefs.of(places))
            return exploration.probabilities(beliefs) if is_priced else scored.first.copy()

        return among

    def _planned(self) -> tuple[list[_Plan], list[float]]:
        """Bans and savings take the numbers below theirs. Demands lie end to end, to compete least."""
        if not (self._members or any(self._thrift.values())):
            return [_Plan([], [], [])], [1.0]
        governor, end, demands = self._governor, 0.0, {}
        bans = {index: governor.bans[index] for index in self._members if index in governor.bans}
        for index in sorted(self._members.keys() & governor.demands.keys()):
            if (length := governor.demands[index]) > 0:
                demands[index], end = (end, length), (end + length) % 1
        edges = {0, 1, end, *bans.values(), *self._thrift.values(), *(start for start, _ in demands.values())}
        spans = list(pairwise(sorted(edge for edge in edges if edge >= 0)))
        strictest = sorted(bans, key=bans.__getitem__, reverse=True)
        plans = [
            _Plan(
                [index for index, (start, length) in demands.items() if (middle - start) % 1 < length],
                [index for index in strictest if middle < bans[index]],
                [index for index, share in self._thrift.items() if middle < share],
            )
            for middle in ((low + high) / 2 for low, high in spans)
        ]
        return plans, [high - low for low, high in spans]

    def slots(self) -> Iterator[Floats]:
        """(K,) probabilities for each slot in turn, given the draws before it."""
        arms, survival = self._offer.arms, np.ones(len(self._offer.arms) * (self._count > 1))
        for slot in range(self._count):
            if slot in self._offer.pins:
                place, chances = arms.index[self._offer.pins[slot]], np.zeros(len(arms))
                chances[place] = 1
                self._survival.append(1.0)
            else:
                each = self._by_plan()
                chances = each[0] if len(each) == 1 else np.dot(self._weights, each)
                place = draw(chances, arms, self._rng)
                self._survival.append(min(max(float(survival[place]), 0.0), 1.0) if slot else 1.0)
                if self._layout.free > 1:
                    survival *= 1 - self._layout.losses(chances)
                    if len(each) > 1:
                        self._revise([own[place] / chances[place] for own in each])
                self._layout.take(place)
                self._has |= {index for index, own in self._members.items() if own[place]}
            self._places.append(place)
            self._chances.append(chances)
            yield chances

    def _revise(self, likelihoods: list[float]) -> None:
        kept = [at for at, likelihood in enumerate(likelihoods) if likelihood > 0]
        self._plans = [self._plans[at] for at in kept]
        self._weights = [self._weights[at] * likelihoods[at] for at in kept]

    def _by_plan(self) -> list[Floats]:
        allowed = self._layout.allowed()
        for index in self._spent:
            allowed = self._cheapest(index, allowed)
        for index, own in self._members.items():
            if inside := np.count_nonzero(allowed & own):
                self._reachable.add(index)
                if self._governor.bans.get(index, 0) > 0 and inside == np.count_nonzero(allowed):
                    self._forced.add(index)
        whole = self._over(allowed)
        return [self._within(whole, allowed, self._narrowed(allowed, plan)) for plan in self._plans]

    def _over(self, mask: Mask) -> Floats:
        if len(places := mask.nonzero()[0]) == len(mask):
            return self._among(places)
        chances = np.zeros(len(mask))
        chances[places] = self._among(places) if len(places) > 1 else 1
        return chances

    def _within(self, whole: Floats, allowed: Mask, mask: Mask) -> Floats:
        """The policy is asked again only if it loses most of what it wanted."""
        if mask is allowed:
            return whole
        kept: Floats = whole * mask
        return kept / share if (share := kept.sum()) > 0.5 else self._over(mask)

    def _narrowed(self, mask: Mask, plan: _Plan) -> Mask:
        """A demand keeps room, and waits for the last slots. A ban gives way if it would leave no arm."""
        unmet = [self._members[index] & mask for index in plan.demanded if index not in self._has]
        if len(unmet) >= self._layout.free:
            met = np.sum(unmet, axis=0)
            mask = mask & (met == met.max())
        else:
            for wanted in unmet:
                mask = self._layout.sparing(mask, wanted)
        for index in plan.banned:
            if index not in self._has and np.count_nonzero(rest := mask & ~self._members[index]):
                mask = rest
        for index in plan.saved:
            mask = self._cheapest(index, mask)
        return mask

    def _cheapest(self, index: int, among: Mask) -> Mask:
        spreads, costs = self._governor.spreads, self.costs[index]
        spreads[index] = spread = max(float(np.ptp(costs.means)), 0.999 * spreads.get(index, 0))
        return costs.cheapest(among, spread)

    def charges(self, places: list[int]) -> dict[int, Use]:
        """Under the priced rules, of the arms at these places."""
        return {
            index: Use(
                len(places), float(sum(map(means.item, places))), float(sum(map(means.dot, self._chances)))
            )
            for index, (means, _) in self.costs.items()
        }

    def finish(self) -> Ruling:
        """Tells the governor."""
        offer, governor, places = self._offer, self._governor, self._places
        ids = [offer.arms.ids[place] for place in places]
        uses = uses_of(governor.rules, offer, places) | self.charges(places)
        broke = sorted(self._layout.broke | {index for index in uses if self._breaks(index, uses[index])})
        choices = [
            Choice(arm, min(float(chances[place]), 1.0))
            for arm, place, chances in zip(ids, places, self._chances, strict=True)
        ]
        # The governor would pass such a number on to every later decision.
        if not all(choice.probability > 0 for choice in choices):
            raise ArithmeticError("a probability is not a positive number")
        governor.note(uses, broke)
        return Ruling(choices, self._chances[0], broke, self._survival if len(places) > 1 else (), uses)

    def _breaks(self, index: int, use: Use) -> bool:
        governor = self._governor
        if index in self.costs:
            if not (index in self._spent or self._thrift[index] == 1):
                return False
            means, variances = self.costs[index]
            surely = (means[self._places] - 2 * np.sqrt(variances[self._places])).mean()
            limit = 0 if index in self._spent else self._aims[index].target
            return bool(surely > limit)
        if index in self._has:
            return index in self._forced or governor.bans.get(index, 0) == 1
        demand = governor.demands.get(index, 0)
        return demand == 1 or (demand > 0 and index not in self._reachable)


def uses_of(rules: Sequence[Rule], offer: Offer, places: list[int]) -> dict[int, Use]:
    """Of the arms at these places. A metric's amount is left at 0, and `per_unit` is left out."""
    uses = {}
    for index, rule in enumerate(rules):
        if rule.metric is not None:
            uses[index] = Use(len(places), 0.0)
        elif rule.kind == "per_decision":
            values = values_of(offer.arms, rule.feature or "").of_arms
            counts = Counter(value for place in places for value in values[place])
            uses[index] = Use(1, max(counts.values(), default=0))
        elif rule.kind == "share" and (own := members(rule, offer.arms)) is not None:
            uses[index] = Use(1, float(any(map(own.item, places))))
    return uses
