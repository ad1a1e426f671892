"""How often early bad luck leaves `auto` on a wrong arm in some context."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.regret.runs import Auto, Results
from hbalgo import Observation, Offer, choose, create_policy

ROUNDS = 600


def is_locked_in(seed: int) -> bool:
    """Three arms and two contexts. A payoff is 200 for the context's own arm, plus 60 × Student's t(2)."""
    policy, rng, arms = create_policy("auto"), np.random.default_rng(seed), Offer(["a", "b", "c"]).arms
    offers = [Offer(arms, {"segment": f"segment-{index}"}) for index in range(2)]
    for own in rng.integers(2, size=ROUNDS):
        (choice,) = choose(policy, offers[own], 1, rng)
        payoff = 200 * (choice.arm == arms.ids[own]) + 60 * rng.standard_t(2)
        policy.update(Observation(offers[own], choice.arm, payoff, choice.probability))
    return any(policy.probabilities(offer, rng).argmax() != own for own, offer in enumerate(offers))


def measure(results: Results, seeds: Sequence[int]) -> str:
    wrong = sum(results.kept(f"{Auto()}/lock-in-{seed}", partial(is_locked_in, seed)) for seed in seeds)
    return f"After {ROUNDS} rounds, the leader was wrong in some context in {wrong} of {len(seeds):,} runs."
