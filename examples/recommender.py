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
# In days, each of which lasts a second here. A refund comes on day 5 to 20.
REFUND_RULES = {
    "a short window": {"window_seconds": 1},
    "a long window": {"window_seconds": 22},
    "a short window, revised late": {"window_seconds": 1, "revise_seconds": 22},
}


def new_product(rng, number):
    return f"sku-{number}", {"category": CATEGORIES[number % 4], "on_sale": bool(rng.random() < 0.3)}


def payments(rng, is_favourite):
    """(visits later, amount) for one product shown: often nothing, else two parts and maybe a refund."""
    if rng.random() > (0.4 if is_favourite else 0.05):
        return []
    price = round(20 * rng.lognormal(0, 1), 2)
    refund = [(5, -price)] if rng.random() < 0.1 else []
    return [(1, price / 2), (3, price / 2), *refund]


def run(client, visits, window_seconds):
    rng = np.random.default_rng(0)
    name = f"shop-{secrets.token_hex(3)}"
    # A choice is worth the sum of its payments within the window, and 0 if it has none.
    rules = {"window_seconds": window_seconds, "aggregate": "sum", "default_payoff": 0}
    client.create_experiment(name, feedback=rules)
    products = [new_product(rng, number) for number in range(16)]
    due = defaultdict(list)
    favourites_shown, revenue = [], 0.0

    for visit in range(visits):
        if visit % 50 == 49:
            products = [*products[1:], new_product(rng, 16 + visit // 50)]
        catalogue, segment = dict(products), str(rng.choice(list(FAVOURITE)))
        # If the service is down or slow, the page shows the newest products and nothing is learned from it.
        newest = list(catalogue)[-SLOTS:]
        decision = client.select(name, catalogue, {"segment": segment}, count=SLOTS, fallback=newest)

        for sku in decision.arms:
            favourites_shown.append(catalogue[sku]["category"] == FAVOURITE[segment])
            for later, amount in payments(rng, favourites_shown[-1]):
                payment = {"decision_id": decision.decision_id, "arm": sku, "payoff": amount}
                due[min(visit + later, visits - 1)].append({"experiment": name, **payment})
        arrived = due.pop(visit, [])
        for payment, outcome in zip(arrived, client.feedback_batch(arrived), strict=True):
            # Otherwise it came after its window, was for a fallback, or failed.
            revenue += payment["payoff"] if outcome in ("recorded", "duplicate") else 0

    shares = [f"{part.mean():.0%}" for part in np.array_split(favourites_shown, 5)]
    print(f"Experiment {name}: {visits} visits, recorded revenue {revenue:.2f}")
    print(f"Slots in the visitor's favourite category, by fifth of the run (random: 25%): {' '.join(shares)}")


def compare_refund_rules(client, days=100, visits_a_day=100, refunded=0.35, seed=0):
    """Each rule's regret, as a share of what choosing at random would lose."""
    rng, suffix = np.random.default_rng(seed), secrets.token_hex(3)
    names = {rule: f"refunds-{number}-{suffix}" for number, rule in enumerate(REFUND_RULES)}
    for rule, name in names.items():
        rules = {"aggregate": "sum", "default_payoff": 0, **REFUND_RULES[rule]}
        client.create_experiment(name, arms=list(SALES), feedback=rules)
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
                    due[day].append({**sale, "payoff": price})
                    if decision.arm == "boots" and rng.random() < refunded:
                        due[day + rng.integers(5, 21)].append({**sale, "payoff": -price})
            client.feedback_batch(due.pop(day, []))
        time.sleep(max(0, started + day + 1 - time.monotonic()))
    return {rule: lost[rule] / (days * visits_a_day * np.mean(list(loss.values()))) for rule in names}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--key", help="an admin key, if the service has keys")
    parser.add_argument("--visits", type=int, default=1500)
    parser.add_argument("--window", type=float, default=1, help="seconds; a real shop would wait for days")
    parser.add_argument(
        "--refunds", nargs="?", type=int, const=100, metavar="DAYS", help="takes a second a day"
    )
    options = parser.parse_args()
    with Client(options.url, options.key) as client:
        if options.refunds:
            for rule, regret in compare_refund_rules(client, options.refunds).items():
                print(f"With {rule}, the regret is {regret:.0%} of random choice's")
        else:
            run(client, options.visits, options.window)
