"""Offers that are scored in one pass get the very numbers that each would get alone."""

import numpy as np
import pytest

from hbalgo import Arm, Offer, Problem, choose, create_policy
from tests.hbalgo.auto.runs import run

ITEMS = np.random.default_rng(0).normal(size=(60, 3))


def context(rng):
    return {"country": str(rng.choice(["DE", "FR"])), "hour": int(rng.integers(4)), "x": rng.normal()}


def some(rng):
    return rng.choice(len(ITEMS), rng.integers(5, 7), replace=False).tolist()


def bare(rng):
    return Offer(rng.permutation(list("0123456"))[:5], context(rng) if rng.random() < 0.9 else None)


def vectors(rng):
    return Offer([Arm(str(at), ITEMS[at] if at % 9 else None) for at in some(rng)], context(rng))


def described(rng):
    arms = [
        Arm(str(at), {"price": at % 7 + 1, "tags": [f"t{at % 3}", "DE"][: at % 3], "factors": ITEMS[at]})
        for at in some(rng)
    ]
    lists = {"taste": rng.normal(size=3), "seen": ["t1", arms[0].id][: rng.integers(3)]}
    return Offer(arms, context(rng) | lists, {arm.id: rng.random() for arm in arms[rng.integers(2) :]})


def payoff(rng, offer, arm):
    suits = int(arm) % 2 == (offer.context.get("country") == "DE")
    suits += ITEMS[int(arm), 0] * offer.context.get("taste", [offer.context.get("x", 0)])[0] > 0
    return (rng.random() < 0.1 + 0.4 * suits) * (rng.pareto(1.5) + int(arm) % 7)


@pytest.mark.parametrize("aim", ["earn", "prove"])
@pytest.mark.parametrize("offers", [bare, vectors, described])
def test_company_changes_no_choice_and_no_probability(offers, aim):
    policy, rng = create_policy("auto", Problem(dimension=3), aim=aim), np.random.default_rng(1)
    for learned in (0, 30, 500):
        run(policy, offers, payoff, learned)
        waiting = [offers(rng) for _ in range(40)]
        ready = policy.ready_for(waiting)
        assert len(policy.scorer.together(waiting)) > 30
        for seed, offer in enumerate(waiting):
            together, alone = (
                choose(each, offer, 3, np.random.default_rng(seed)) for each in (ready, policy)
            )
            assert together == alone
