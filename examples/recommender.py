"""A shop fills three slots from a changing catalogue, and learns from the revenue that follows.

Start `hbandit serve`, then run `python examples/recommender.py`. With `--refunds` it plays another shop,
whose refunds come weeks late, under three rules for feedback.
"""

import argparse
import secrets
import time
from collections import defaultdict

import numpy as np

from hbandit import Client

CATEGORIES = ["books", "garden", "toys", "tools"]
# What the service has to find out. It sees the segment, never this table.
FAVOURITE = {"student": "books", "parent": "toys", "retired": "garden"}
SLOTS = 3

# How often each product sells. Only the boots are ever refunded, which makes them second best.
SALES = {"boots": 0.30, "coat": 0.25} | {f"other-{number}": 0.02 for number in range(8)}
# A day lasts a second here, and a refund comes on day 5 to 20. The defaults are 1 day and 30.
REFUND_RULES = {
    "the defaults": {"window_seconds": 1, "revise_seconds": 30},
    "no revisions": {"window_seconds": 1, "revise_seconds": 0},
    "a long window and no revisions": {"window_seconds": 22, "revise_seconds": 0},
}


def add_product(client, name, rng, number):
    """Registers a product, so that a select needs only its id."""
    sku, features = f"sku-{number}", {"category": CATEGORIES[number % 4]}
    client.put_arms(name, {sku: features})
    return {"sku": sku, "popularity": rng.uniform(0.7, 1.3), **features}


def payments(rng, chance):
    """(id, visits later, amount) for one product shown: often none, else two parts and maybe a refund."""
    if rng.random() > chance:
        return []
    price = round(20 * rng.lognormal(0, 1), 2)
    refund = [("refund", 5, -price)] if rng.random() < 0.1 else []
    return [("deposit", 1, price / 2), ("rest", 3, price / 2), *refund]


def run(client, visits):
    rng = np.random.default_rng(0)
    name = f"shop-{secrets.token_hex(3)}"
    # No settings: payments with different ids add up, and a product that does not sell counts as 0.
    client.create_experiment(name)
    products = [add_product(client, name, rng, number) for number in range(16)]
    due = defaultdict(list)
    favourites_shown, revenue = [], 0.0

    for visit in range(visits):
        if visit % 50 == 49:
            products = [*products[1:], add_product(client, name, rng, 16 + visit // 50)]
        in_stock, segment = {each["sku"]: each for each in products}, str(rng.choice(list(FAVOURITE)))
        # The shop's own ranking knows what is popular, but not who likes what.
        scores = {sku: product["popularity"] for sku, product in in_stock.items()}
        # If the service is down or slow, the page follows that ranking and nothing is learned from it.
        popular = sorted(scores, key=scores.get, reverse=True)[:SLOTS]
        decision = client.select(
            name, context={"segment": segment}, scores=scores, count=SLOTS, fallback=popular
        )

        for sku in decision.arms:
            favourites_shown.append(in_stock[sku]["category"] == FAVOURITE[segment])
            chance = scores[sku] * (0.4 if favourites_shown[-1] else 0.05)
            choice = {"experiment": name, "decision_id": decision.decision_id, "arm": sku}
            for part, later, amount in payments(rng, chance):
                due[min(visit + later, visits - 1)].append({**choice, "feedback_id": part, "payoff": amount})
        arrived = due.pop(visit, [])
        for payment, outcome in zip(arrived, client.feedback_batch(arrived), strict=True):
            # Otherwise it was for a fallback, or failed.
            revenue += payment["payoff"] if outcome in ("recorded", "duplicate") else 0

    shares = [f"{part.mean():.0%}" for part in np.array_split(favourites_shown, 5)]
    print(f"Experiment {name}: {visits} visits, recorded revenue {revenue:.2f}")
    print(f"Slots in the visitor's favourite category, by fifth of the run (random: 25%): {' '.join(shares)}")


def compare_refund_rules(client, days=80, visits_a_day=100, refunded=0.35, seed=0):
    """Each rule's regret, as a share of what choosing at random would lose."""
    rng, suffix = np.random.default_rng(seed), secrets.token_hex(3)
    names = {rule: f"refunds-{number}-{suffix}" for number, rule in enumerate(REFUND_RULES)}
    for rule, name in names.items():
        client.create_experiment(name, arms=list(SALES), feedback=REFUND_RULES[rule])
    kept = SALES | {"boots": SALES["boots"] * (1 - refunded)}
    loss = {product: max(kept.values()) - share for product, share in kept.items()}
    lost, due, started = dict.fromkeys(names, 0.0), defaultdict(list), time.monotonic()

    for day in range(days):
        for rule, name in names.items():
            for decision in client.select_batch([{"experiment": name}] * visits_a_day):
                lost[rule] += loss[decision.arm]
                if rng.random() < SALES[decision.arm]:
                    sale = {"experiment": name, "decision_id": decision.decision_id}
                    price = round(25 * rng.lognormal(0, 0.6), 2)
                    due[day].append({**sale, "feedback_id": "order", "payoff": price})
                    if decision.arm == "boots" and rng.random() < refunded:
                        refund = {**sale, "feedback_id": "refund", "payoff": -price}
                        due[day + rng.integers(5, 21)].append(refund)
            client.feedback_batch(due.pop(day, []))
        time.sleep(max(0, started + day + 1 - time.monotonic()))
    return {rule: lost[rule] / (days * visits_a_day * np.mean(list(loss.values()))) for rule in names}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--key", help="an admin key, if the service has keys")
    parser.add_argument("--visits", type=int, default=1500)
    parser.add_argument(
        "--refunds", nargs="?", type=int, const=80, metavar="DAYS", help="takes a second a day"
    )
    options = parser.parse_args()
    with Client(options.url, options.key) as client:
        if options.refunds:
            for rule, regret in compare_refund_rules(client, options.refunds).items():
                print(f"With {rule}, the regret is {regret:.0%} of random choice's")
        else:
            run(client, options.visits)
