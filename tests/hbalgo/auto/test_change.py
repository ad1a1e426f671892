"""`auto` in a world that moves, and on observations that come out of order."""

from dataclasses import replace

import numpy as np
import pytest

from hbalgo import Observation, Offer, Problem, choose, create_policy
from hbalgo.auto.baseline import Contrasts
from hbalgo.scenarios import create_scenario, play
from hbalgo.scenarios.load import CAPACITIES, mean_latency
from tests.hbalgo.auto.runs import probabilities, rate, run, shares_of

PAIR = Offer(["better", "worse"])


def misleading_log(rng, count=3000):
    """Traffic moves to the better arm just as the baseline falls, so its plain mean is the lower."""
    log = []
    for time in range(count):
        late = time >= count / 2
        better = rng.random() < (0.9 if late else 0.1)
        payoff = float(rng.random() < (0.1 if late else 0.5) + 0.15 * better)
        log.append(Observation(PAIR, "better" if better else "worse", payoff, decided_at=time))
    return log


ARRIVALS = {
    "in order": lambda rng, each: each.decided_at,
    "newest first": lambda rng, each: -each.decided_at,
    "shuffled": lambda rng, each: rng.random(),
    "late": lambda rng, each: each.decided_at + rng.exponential(500),
    "zeros late": lambda rng, each: each.decided_at + 700 * (each.payoff == 0),
    "purchases late": lambda rng, each: each.decided_at + 700 * each.payoff,
    "by arm": lambda rng, each: (each.arm, each.decided_at),
}


@pytest.mark.parametrize("arrival", ARRIVALS)
def test_arms_are_compared_at_the_same_times_in_whatever_order_they_arrive(arrival):
    rng, policy = np.random.default_rng(0), create_policy("auto")
    for observation in sorted(misleading_log(rng), key=lambda each: ARRIVALS[arrival](rng, each)):
        policy.update(observation)
    assert probabilities(policy, PAIR)["better"] > 0.9
    # A log that ends in nothing but purchases does make the arms look alike for a while.
    assert policy.describe().state["changes"] == 0 or arrival == "purchases late"


def test_purchases_that_arrive_before_the_zeros_of_their_batch_are_not_time_passing():
    def finds_the_better(seed):
        rng, policy = np.random.default_rng(seed), create_policy("auto")
        worse = rng.integers(2, size=1000)
        payoffs = (rng.random(1000) < np.where(worse, 0.04, 0.2)) * rng.normal(np.where(worse, 50, 20), 4)
        for at in np.argsort(payoffs == 0, kind="stable"):
            policy.update(Observation(PAIR, PAIR.arms.ids[worse[at]], payoffs[at], 0.5, decided_at=1.7e9))
        return probabilities(policy, PAIR)["better"] > 0.5

    assert rate(finds_the_better, 10) >= 0.8


def test_the_order_of_a_log_without_times_or_probabilities_stands_in_for_time():
    policy = create_policy("auto")
    for observation in misleading_log(np.random.default_rng(0)):
        policy.update(replace(observation, decided_at=1.7e9))
    assert probabilities(policy, PAIR)["better"] > 0.9


def test_only_the_order_of_times_counts():
    rng, first, second = np.random.default_rng(0), create_policy("auto"), create_policy("auto")
    for observation in sorted(misleading_log(rng, 600), key=lambda each: ARRIVALS["late"](rng, each)):
        first.update(observation)
        second.update(replace(observation, decided_at=observation.decided_at**3 - 1e9))
    assert first.describe() == second.describe()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "most"), [("market", 25), ("daily", 30), ("reversal", 15), ("comeback", 15), ("outage", 8)]
)
def test_a_moving_world_needs_no_setting(name, most):
    worlds = [create_scenario(name, seed) for seed in range(3)]
    scores = [play(create_policy("auto", each.problem), each, seed) for seed, each in enumerate(worlds)]
    assert np.mean([score.percent_of_random() for score in scores]) < most


@pytest.mark.slow
@pytest.mark.parametrize("capacities", [*CAPACITIES.values(), (0.3, 0.5, 1.2)])
def test_traffic_is_split_when_load_hurts(capacities):
    def latency(name, seed):
        return mean_latency(create_policy(name, Problem("minimize")), capacities, seed, 3000)

    assert rate(lambda seed: latency("auto", seed) < 1.5 * latency("uniform", seed), 4) >= 0.75


def test_a_baseline_that_jumps_is_not_taken_for_load():
    def crowded(seed):
        policy = create_policy("auto")
        play(policy, replace(create_scenario("daily", seed), horizon=800), seed)
        return policy.describe().state["crowded"]

    assert rate(crowded, 12) == 0


@pytest.mark.slow
def test_a_change_of_each_context_s_best_arm_is_followed():
    def offers(rng):
        return Offer(["a", "b", "c"], {"likes": rng.choice(["a", "b"])})

    policy = create_policy("auto")
    run(policy, offers, lambda rng, offer, arm: rng.normal(2 * (arm == offer.context["likes"])), 1000)
    assert policy.describe().state["changes"] == 0
    swapped = {"a": "b", "b": "a"}
    run(
        policy, offers, lambda rng, offer, arm: rng.normal(2 * (arm == swapped[offer.context["likes"]])), 1000
    )
    for likes, best in swapped.items():
        assert probabilities(policy, Offer(["a", "b", "c"], {"likes": likes}))[best] > 0.8


def test_the_contrasts_hold_all_that_differs_between_stretches():
    rng = np.random.default_rng(0)
    counts, means = rng.uniform(1, 50, 13), rng.normal(size=(13, 3))
    contrasts, centred = Contrasts(counts, means * counts[:, None]), means - counts @ means / counts.sum()
    assert contrasts.values.T @ contrasts.values == pytest.approx(centred.T * counts @ centred)
    assert contrasts.levels(np.array([0, 1, 0]), np.ones(12)) == pytest.approx(means[:, 1])


def test_the_few_answers_of_a_backend_that_mostly_times_out_buy_it_little_traffic():
    offer = Offer(["steady", "slow", "flaky"])

    def payoffs(rng, time):
        latencies = rng.normal([100, 150, 80], 10, (20, 3))
        latencies[rng.random(20) < 0.9, 2] = 2000
        return latencies

    shares = [
        shares_of(create_policy("auto", Problem("minimize")), offer, payoffs, 4000, seed) for seed in range(6)
    ]
    assert np.mean(shares, axis=0)[2] < 0.05


def test_an_arm_that_is_pinned_for_good_customers_is_not_credited_with_their_spending():
    arms = Offer(["better", "worse"]).arms

    def finds_the_better(seed):
        rng, policy, offer = np.random.default_rng(seed), create_policy("auto"), Offer(arms)
        for is_member in rng.random(600) < 0.3:
            arm = "worse" if is_member else choose(policy, offer, 1, rng)[0].arm
            payoff = rng.normal(10 * is_member + (arm == "better"))
            policy.update(Observation(Offer(arms, pins={0: arm}) if is_member else offer, arm, payoff))
        return probabilities(policy, offer)["better"] > 0.5

    assert rate(finds_the_better, 10) >= 0.8
