"""`auto` on awkward payoffs: their unit, their tails, their drift."""

from dataclasses import replace

import numpy as np
import pytest

from hbalgo import Observation, Offer, Problem, choose, create_policy
from hbalgo.scenarios import create_scenario, play
from tests.hbalgo.auto.runs import probabilities, rate, run, shares_of

ARMS = Offer(["a", "b", "c"])
MEANS = {"a": 0.5, "b": 1.5, "c": 1.0}


def noisy(rng, offer, arm):
    return rng.normal(MEANS[arm], 0.3)


def regret(name, change=lambda payoffs: payoffs, goal="maximize", horizon=1500):
    world = create_scenario(name, 3)

    def draw(rng, rounds):
        block = world.draw(rng, rounds)
        return block._replace(means=change(block.means), payoffs=change(block.payoffs))

    problem = Problem(goal, world.problem.dimension, world.problem.arms)
    changed = replace(world, problem=problem, draw=draw, horizon=horizon)
    return play(create_policy("auto", problem), changed, 3).percent_of_random()


@pytest.mark.parametrize("name", ["S3", "revenue", "refund"])
@pytest.mark.slow
def test_unit_and_sign_change_nothing(name):
    expected = pytest.approx(regret(name), rel=0.02)
    assert regret(name, lambda payoffs: 1e6 * payoffs) == expected
    assert regret(name, lambda payoffs: 1e-6 * payoffs) == expected
    assert regret(name, np.negative, goal="minimize") == expected


def test_without_zeros_the_origin_changes_nothing():
    assert regret("S3", lambda payoffs: payoffs - 1000) == pytest.approx(regret("S3"), rel=0.02)


def purchases(rates, sizes):
    return lambda rng, _: rng.lognormal(0, 0.5, (20, 3)) * sizes * (rng.random((20, 3)) < rates)


def steady(rng):
    return rng.normal([0.5, 1.5, 1.0], 0.3, (20, 3))


def rare(rng, chance, size):
    return (rng.random((20, 3)) < chance) * size


@pytest.mark.slow
@pytest.mark.parametrize(
    ("payoffs", "count", "best"),
    [
        (purchases([0.6, 0.1, 0.3], [1, 20, 2]), 2000, 1),
        (purchases([0.005] * 3, [20, 100, 20]), 12_000, 1),
        (lambda rng, _: steady(rng) - rare(rng, [0, 0.01, 0], 300), 3000, 2),
        (lambda rng, _: steady(rng) * [0, 1, 1] + rare(rng, [0.02, 0, 0], 200), 8000, 0),
        (lambda rng, _: steady(rng) + rare(rng, 0.002, 1e4), 4000, 1),
        (lambda rng, _: rng.poisson([1, 2, 1.5], (20, 3)) - 1.0, 2000, 1),
    ],
    ids=["rare purchases", "nearly all zeros", "rare losses", "a lottery", "glitches", "zeros in the middle"],
)
def test_the_best_mean_gets_the_traffic(payoffs, count, best):
    assert (
        rate(lambda seed: shares_of(create_policy("auto"), ARMS, payoffs, count, seed)[best] > 0.6, 8) >= 0.75
    )


def test_an_arm_with_two_sales_in_a_hundred_is_still_tried():
    rng, policy, offer = np.random.default_rng(0), create_policy("auto"), Offer(["known", "unlucky"])
    for step in range(3000):
        arm, sells = ("known", step % 10 == 1) if step % 30 else ("unlucky", step % 1500 == 750)
        policy.update(
            Observation(offer, arm, sells and rng.lognormal(3, 1.2) if arm == "known" else sells * 20)
        )
    assert probabilities(policy, offer)["unlucky"] > 0.03


def test_an_arm_is_not_dropped_before_its_first_sale():
    def found(seed):
        payoffs = purchases([0.6, 0.1, 0.3], [1, 20, 2])
        return shares_of(create_policy("auto"), ARMS, payoffs, 600, seed)[1] > 0.5

    assert rate(found, 20) >= 0.85


@pytest.mark.parametrize("absurd", [1e12, -1e12])
@pytest.mark.parametrize("arm", ["a", "b"])
@pytest.mark.parametrize("after", [0, 1, 5, 500])
@pytest.mark.parametrize("spread", [0.3, 0])
def test_the_best_arm_is_back_within_2000_decisions_of_an_absurd_payoff(absurd, arm, after, spread):
    def payoff(rng, offer, arm):
        return rng.normal(MEANS[arm], spread)

    policy = create_policy("auto")
    run(policy, ARMS, payoff, after)
    policy.update(Observation(ARMS, arm, absurd))
    assert (
        shares_of(policy, ARMS, lambda rng, _: rng.normal([0.5, 1.5, 1], spread, (20, 3)), 2000, 1)[1] > 0.75
    )


@pytest.mark.parametrize("constant", [0.0, 7.0, -1e12])
def test_a_constant_payoff_favours_no_arm(constant):
    policy = create_policy("auto")
    run(policy, ARMS, lambda *_: constant, 400)
    assert probabilities(policy, ARMS) == pytest.approx(dict.fromkeys("abc", 1 / 3))


@pytest.mark.slow
def test_a_half_life_follows_a_change_of_best_arm():
    policy = create_policy("auto", half_life=200)
    assert run(policy, ARMS, noisy, 3000)[-300:].count("b") > 250
    assert (
        run(policy, ARMS, lambda rng, _, arm: rng.normal(2 - MEANS[arm], 0.3), 1500)[-300:].count("a") > 250
    )


@pytest.mark.slow
def test_an_arm_unseen_for_thousands_of_half_lives_is_explored_again():
    policy = create_policy("auto", half_life=2)
    run(policy, ARMS, noisy, 50)
    run(policy, Offer(["a", "c"]), noisy, 3000)
    assert "b" in run(policy, ARMS, noisy, 100)


def test_no_probability_is_below_the_floor():
    for floor, least in ((None, 0.01 / 3), (0.05, 0.05), (0.9, 1 / 3)):
        policy = create_policy("auto", min_probability=floor)
        run(policy, ARMS, noisy, 1000)
        assert min(probabilities(policy, ARMS).values()) >= least - 1e-12


def test_each_slot_is_learned():
    policy, offer, rng = create_policy("auto"), Offer(list("012345")), np.random.default_rng(0)
    for _ in range(300):
        choices = choose(policy, offer, 3, rng)
        for slot, choice in enumerate(choices):
            payoff = int(choice.arm) + rng.standard_t(3)
            policy.update(Observation(offer, choice.arm, payoff, choice.probability, slot))
    pages = [[choice.arm for choice in choose(policy, offer, 3, rng)] for _ in range(100)]
    assert pages.count(["5", "4", "3"]) > 60


def test_state_stops_growing():
    policy, sizes = create_policy("auto"), []
    for count in (3000, 10_000):
        run(policy, ARMS, lambda rng, *_: rng.pareto(1.2), count)
        sizes.append(sum(array.nbytes for array in policy.snapshot().arrays.values()))
    assert sizes[1] <= 1.05 * sizes[0]


@pytest.mark.parametrize("seed", range(5))
def test_an_arm_is_not_credited_with_its_position(seed):
    policy, offer, rng = create_policy("auto"), Offer(list("abcde")), np.random.default_rng(seed)
    for _ in range(20):
        for choices in [choose(policy, offer, 3, rng) for _ in range(50)]:
            for slot, choice in enumerate(choices):
                payoff = rng.normal([10, 3, 1][slot] * (1.3 if choice.arm == "c" else 1))
                policy.update(Observation(offer, choice.arm, payoff, choice.probability, slot))
    assert probabilities(policy, offer)["c"] > 0.9


def test_proving_splits_traffic_between_the_leader_and_its_closest_challenger():
    policy = create_policy("auto", aim="prove")
    chosen = run(policy, ARMS, lambda rng, _, arm: rng.normal({"a": -3, "b": 1.5, "c": 1.3}[arm]), 2000)[500:]
    assert min(chosen.count("b"), chosen.count("c")) > 0.42 * len(chosen)
    assert probabilities(policy, ARMS)["a"] == pytest.approx(0.05 / 3, rel=0.05)


def test_many_glitches_of_either_sign_are_no_reason_to_explore():
    def payoff(rng, offer, arm):
        return rng.normal(offer.arms.vectors[int(arm), 0], 0.3) + rng.choice(
            [0, 1e4, -1e4], p=[0.98, 0.01, 0.01]
        )

    policy = create_policy("auto", Problem(dimension=1))
    run(policy, lambda rng: Offer(rng.random((5, 1))), payoff, 1500)
    assert probabilities(policy, Offer(np.array([[0.2], [0.8]])))["1"] > 0.95
