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


def rate(succeeds, runs):
    """The share of seeds on which something holds. A random policy is tested by this, never by one seed."""
    return np.mean([succeeds(seed) for seed in range(runs)])


def shares_of(policy, offer, payoffs, count, seed):
    """Each arm's share of the last quarter of a run. `payoffs(rng, time)` gives (20, K) for a batch of 20."""
    rng, chosen = np.random.default_rng(seed), []
    for time in range(0, count, 20):
        shares, drawn = policy.probabilities(offer, rng), payoffs(rng, time)
        chosen += rng.choice(len(shares), 20, p=shares).tolist()
        for row, arm in zip(drawn.tolist(), chosen[-20:], strict=True):
            policy.update(Observation(offer, offer.arms.ids[arm], row[arm], shares[arm]))
    return np.bincount(chosen[-count // 4 :], minlength=len(offer.arms)) / (count // 4)
