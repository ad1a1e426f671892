"""A shop whose coupons are worth more to some segments than to others, on a simulated clock.

The replicas run the service's own governors, stewards and book. Only the database is left out.
"""

import heapq
from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from hbalgo import Observation, Offer, create_policy
from hbalgo.offer import ArmSet
from hbalgo.rules import Book, Rule, Steward, decide

DAY = 86_400
ARMS, VALUES = ArmSet(["none", "five-off", "ten-off"]), np.array([0.0, 5.0, 10.0])
SEGMENTS = 6
# Baskets are Pareto with this index: their variance is finite, and their third moment is not.
TAIL = 2.5


class Shop:
    """A third of the segments buy far more often with a coupon, a third a little, and a third hardly."""

    def __init__(self, rng, percent=False):
        """With `percent`, a coupon takes a share of the basket, so that its cost is heavy-tailed too."""
        self.percent = percent
        pull = rng.permutation(np.repeat([0.05, 0.5, 1.6], SEGMENTS // 3)) * rng.uniform(0.7, 1.3, SEGMENTS)
        self.chances = rng.uniform(0.08, 0.16, (SEGMENTS, 1)) * (1 + pull[:, None] * [0, 0.65, 1])
        self.baskets = rng.uniform(40, 80, SEGMENTS)
        self.payoffs = self.chances * self.baskets[:, None]
        self.costs = (self.payoffs / 100 if percent else self.chances) * VALUES
        self.offers = [Offer(ARMS, {"segment": f"s{segment}"}) for segment in range(SEGMENTS)]
        # About a quarter of what the shop would spend with no limit.
        self.limit = self.costs[:, -1].mean() / 4

    def visit(self, segment, place, rng):
        """The payoff and the discount."""
        if rng.random() >= self.chances[segment, place]:
            return 0.0, 0.0
        basket = self.baskets[segment] * (1 + rng.pareto(TAIL)) * (TAIL - 1) / TAIL
        return basket, VALUES[place] * (basket / 100 if self.percent else 1)

    def best_gain(self, limit):
        """Over giving no coupon, for each visit: a linear programme on the true means."""
        one_each = np.kron(np.eye(SEGMENTS), np.ones(len(ARMS)))
        mean_cost = self.costs.reshape(1, -1) / SEGMENTS
        best = linprog(-self.payoffs.ravel() / SEGMENTS, mean_cost, [limit], one_each, np.ones(SEGMENTS))
        return -best.fun - self.payoffs[:, 0].mean()


class Visit(NamedTuple):
    time: float
    segment: int
    place: int
    probability: float
    payoff: float
    cost: float
    reported_at: float


@dataclass
class Run:
    """`exchange_seconds` is how often a replica meets the book, and `delay` the mean delay of an order."""

    shop: Shop
    rule: Rule
    policy: str = "auto"
    delay: float = 0.0
    replicas: int = 2
    exchange_seconds: float = 30.0

    def play(self, times, rng):
        shop, rule, policy = self.shop, self.rule, create_policy(self.policy)
        book, stewards = Book(times[0]), [Steward([rule], None) for _ in range(self.replicas)]
        visits, orders, learned, heard_at = [], [], 0, 0.0
        exchanged = [-np.inf] * self.replicas
        for time in times:
            while orders and orders[0][0] <= time:
                heard_at, visit = heapq.heappop(orders)
                book.charge(rule, visit.cost, visit.time, heard_at - visit.time)
            # A choice is due when 99 in 100 of its orders would have come.
            while learned < len(visits) and (visit := visits[learned]).time + 4.6 * self.delay < time:
                offer, arm = shop.offers[visit.segment], ARMS.ids[visit.place]
                policy.update(Observation(offer, arm, visit.payoff, visit.probability, 0, visit.time))
                learned += 1
            replica, segment = rng.integers(self.replicas), rng.integers(SEGMENTS)
            steward = stewards[replica]
            if time >= exchanged[replica] + self.exchange_seconds:
                last = visits[-1].time if visits else time
                steward.record(book, steward.governor.hand_over(), min(exchanged[replica], last), last)
                exchanged[replica] = time
                self._teach(steward, book, visits, time, heard_at)
                steward.guide(book, time, heard_at)
            (choice,) = decide(policy, shop.offers[segment], 1, rng, steward.governor).choices
            place = ARMS.index[choice.arm]
            payoff, cost = shop.visit(segment, place, rng)
            reported_at = time + rng.exponential(self.delay)
            visits.append(Visit(time, segment, place, choice.probability, payoff, cost, reported_at))
            if payoff:
                heapq.heappush(orders, (reported_at, visits[-1]))
        return visits

    def _teach(self, steward, book, visits, now, heard_at):
        if (lesson := steward.lesson(book, heard_at)) is None:
            return
        first, last = (bisect_right(visits, time, key=lambda visit: visit.time) for time in lesson)
        for visit in visits[first:last]:
            is_known = visit.payoff and visit.reported_at <= now
            known = (visit.payoff, {"discount": visit.cost}) if is_known else (0.0, {})
            steward.costs.learn(self.shop.offers[visit.segment], ARMS.ids[visit.place], *known)
        steward.taught(max(lesson))


def gain(shop, visits):
    return np.mean(
        [shop.payoffs[each.segment, each.place] - shop.payoffs[each.segment, 0] for each in visits]
    )


def under_mean(seed, visits, policy="auto"):
    """The share of the best gain, and the mean discount over its limit. A visit comes each second."""
    rng = np.random.default_rng(seed)
    shop = Shop(rng, percent=seed % 2)
    run = Run(shop, Rule(metric="discount", max_mean=shop.limit), policy, delay=20, exchange_seconds=50)
    made = run.play(np.arange(float(visits)), rng)
    return gain(shop, made) / shop.best_gain(shop.limit), np.mean([each.cost for each in made]) / shop.limit


def under_budget(seed, daily, days=2, policy="auto", delay=1800):
    """For each day: the share of the budget spent, that spent by nine tenths of it, and of the best gain.

    Traffic peaks at a random hour, at nine times its lowest.
    """
    rng = np.random.default_rng(seed)
    shop, peak = Shop(rng, percent=seed % 2), rng.random()
    times = np.sort(rng.uniform(0, days * DAY, int(days * daily * 1.8)))
    times = times[rng.uniform(0, 1.8, len(times)) < 1 + 0.8 * np.cos(2 * np.pi * (times / DAY - peak))]
    budget = shop.limit * daily
    rule = Rule(metric="discount", budget=budget, period="day")
    made = Run(shop, rule, policy, delay, exchange_seconds=120).play(times, rng)
    by_day = [[each for each in made if each.time // DAY == day] for day in range(days)]
    return [
        (
            sum(each.cost for each in own) / budget,
            sum(each.cost for each in own if each.time % DAY < 0.9 * DAY) / budget,
            gain(shop, own) / shop.best_gain(budget / len(own)),
        )
        for own in by_day
    ]
