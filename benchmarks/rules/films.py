"""A page of three slots under pins, caps and shares: do they hold, and is evaluation unbiased?"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.rules.coupons import ARMS, SEGMENTS, Run, Shop
from hbalgo import Arm, Observation, Offer, create_policy
from hbalgo.offer import ArmSet
from hbalgo.rules import Governor, Rule, decide
from hbalgo.rules.drawing import Drawing
from hbalgo.statistics import Evaluator
from hbalgo.statistics.targets import Ranking

SLOTS = 3
FILMS = [{"id": f"film-{number}", "features": {"brand": "wxyz"[number % 4]}} for number in range(12)]
# The first film pays most and the last least, so that both shares bind.
WORTH = {film["id"]: 12.0 - place for place, film in enumerate(FILMS)}
RULES = [
    {"feature": "brand", "per_decision": 1},
    {"arm": "film-0", "max_share": 0.3},
    {"arm": "film-11", "min_share": 0.2},
]
_ARMS = ArmSet(Arm(**film) for film in FILMS)


def _payoff(arm, slot, rng):
    return WORTH[arm] / (1 + slot) * (1 + rng.pareto(2.5)) * 0.6


def _pins(rng):
    """A fifth of the pages have one, which no share's arm has a brand in common with."""
    return {int(rng.integers(SLOTS)): "film-5"} if rng.random() < 0.2 else {}


def on_replicas(seed, replicas, units=100, visits=10):
    """Breaches that the offer allowed to avoid, and the two shares' distance from their limits in points.

    A unit's visits race on all the replicas at once. Each offers all the films.
    """
    rng, most = np.random.default_rng(seed), 7
    name = replicas[0].create(arms=FILMS, rules=[*RULES, {"per_unit": most, "period": "month"}])
    breaches, shown = 0, Counter()

    def select(server, unit, pins):
        return server.post("/select", experiment=name, unit=unit, count=SLOTS, pins=pins)

    with ThreadPoolExecutor(visits) as pool:
        for unit in range(units):
            pins = [{str(slot): arm for slot, arm in _pins(rng).items()} for _ in range(visits)]
            servers = [replicas[at % len(replicas)] for at in range(visits)]
            answers = list(pool.map(select, servers, [f"unit-{unit}"] * visits, pins))
            pages = [[choice["arm"] for choice in answer["choices"]] for answer in answers]
            had = Counter(arm for page in pages for arm in page)
            shown += had
            # A pin counts over `per_unit`.
            pinned = Counter(arm for own in pins for arm in own.values())
            breaches += sum(count - pinned[arm] > most for arm, count in had.items())
            for page, own in zip(pages, pins, strict=True):
                breaches += any(page[int(slot)] != arm for slot, arm in own.items())
                breaches += len({int(arm[5:]) % 4 for arm in page}) < SLOTS
            reports = [
                {
                    "experiment": name,
                    "decision_id": answer["decision_id"],
                    "arm": arm,
                    "payoff": _payoff(arm, slot, rng),
                }
                for answer, page in zip(answers, pages, strict=True)
                for slot, arm in enumerate(page)
            ]
            replicas[0].post("/feedback/batch", requests=reports)
    return (
        breaches,
        100 * (shown["film-0"] / units / visits - 0.3),
        100 * (shown["film-11"] / units / visits - 0.2),
    )


def evaluated_page(seed, decisions=1500):
    """Each estimate of the best ranking's value on a uniform log, over what that ranking earns."""
    rng, rules = np.random.default_rng(seed), [Rule(**rule) for rule in RULES]
    evaluator, logging, ranking, earned = (
        Evaluator(Ranking(), rules=rules),
        Governor(rules),
        Governor(rules),
        0.0,
    )
    uniform = create_policy("uniform")
    for number in range(decisions):
        offer = Offer(_ARMS, None, WORTH, _pins(rng))
        ruling = decide(uniform, offer, SLOTS, rng, logging)
        for slot, choice in enumerate(ruling.choices):
            seen = Observation(offer, choice.arm, _payoff(choice.arm, slot, rng), choice.probability, slot)
            evaluator.add(seen, decision=str(number), survival=ruling.survival)
        drawing = Drawing(Ranking(), offer, SLOTS, rng, ranking)
        list(drawing.slots())
        own = drawing.finish().choices
        earned += sum(WORTH[choice.arm] / (1 + slot) for slot, choice in enumerate(own))
    return [estimate.value * decisions / earned for estimate in evaluator.result().estimates]


def evaluated_coupons(seed, visits=4000):
    """Likewise for giving the largest coupon as often as `max_mean` allows."""
    rng = np.random.default_rng(seed)
    shop = Shop(rng)
    rule = Rule(metric="discount", max_mean=shop.limit)
    evaluator, scores = Evaluator(Ranking(), rules=[rule]), dict(zip(ARMS.ids, range(3), strict=True))
    offers = [Offer(ARMS, shop.offers[segment].context, scores) for segment in range(SEGMENTS)]
    for visit in Run(shop, rule, "uniform", replicas=1).play(np.arange(float(visits)), rng):
        arm = ARMS.ids[visit.place]
        seen = Observation(offers[visit.segment], arm, visit.payoff, visit.probability, 0, visit.time)
        evaluator.add(seen, metrics={"discount": visit.cost})
    share = shop.limit / shop.costs[:, -1].mean()
    true = shop.payoffs.mean(axis=0) @ [1 - share, 0, share]
    return [estimate.value / true for estimate in evaluator.result().estimates]
