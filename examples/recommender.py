"""A shop fills three slots from a changing catalogue, and learns from the revenue that follows.

Start `hbandit serve`, then run `python examples/recommender.py`.
"""

import argparse
import secrets
from collections import defaultdict

import numpy as np

from hbandit import Client

CATEGORIES = ["books", "garden", "toys", "tools"]
# What the service has to find out. It sees the segment, never this table.
FAVOURITE = {"student": "books", "parent": "toys", "retired": "garden"}
SLOTS = 3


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--key", help="an admin key, if the service has keys")
    parser.add_argument("--visits", type=int, default=1500)
    parser.add_argument("--window", type=float, default=1, help="seconds; a real shop would wait for days")
    options = parser.parse_args()
    with Client(options.url, options.key) as client:
        run(client, options.visits, options.window)
