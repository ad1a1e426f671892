import numpy as np

from hbalgo import Observation, choose


def run(policy, offers, payoff, count, seed=0):
    """The chosen arms. `offers` is one offer, or a function that draws one."""
    rng, chosen = np.random.default_rng(seed), []
    for _ in range(count):
        offer = offers(rng) if callable(offers) else offers
        (choice,) = choose(policy, offer, 1, rng)
        policy.update(
            Observation(offer, choice.arm, float(payoff(rng, offer, choice.arm)), choice.probability)
        )
        chosen.append(choice.arm)
    return chosen


def probabilities(policy, offer):
    return dict(zip(offer.arms.ids, policy.probabilities(offer, np.random.default_rng(0)), strict=True))
