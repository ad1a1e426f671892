from math import exp, inf, log, sqrt

import numpy as np
import pytest
from pytest import approx

from hbalgo import InvalidInput, Observation, Offer, Problem, choose, create_policy
from hbalgo.finite import arm_records, robust_means
from tests.hbalgo.finite import transcriptions

ABC = Offer(["a", "b", "c"])
ESTIMATORS = {
    "truncated": transcriptions.truncated,
    "median-of-means": transcriptions.median_of_means,
    "catoni": transcriptions.catoni,
}


def robust_ucb(estimator, order=2, bound=1, goal="maximize", **others):
    return create_policy(
        "robust-ucb", Problem(goal), estimator=estimator, moment_order=order, moment_bound=bound, **others
    )


def feed(policy, arm, payoffs):
    for payoff in payoffs:
        policy.update(Observation(ABC, arm, payoff))
    return policy.describe().state


def probabilities(policy, offer=ABC):
    return policy.probabilities(offer, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("estimator", "order", "exploration", "rounds"),
    [
        ("truncated", 2, 1, 400),
        ("truncated", 1.3, 0.1, 400),
        ("median-of-means", 2, 1, 400),
        ("median-of-means", 1.3, 0.02, 700),
        ("catoni", 2, 1, 220),
    ],
)
def test_robust_ucb_matches_the_source_in_every_round(estimator, order, exploration, rounds):
    policy, rng = robust_ucb(estimator, order, 3, exploration=exploration), np.random.default_rng(0)
    history = {arm: [] for arm in "abc"}
    for t in range(1, rounds):
        state, indices = policy.describe().state, []
        for arm, y in history.items():
            estimate, radius = ESTIMATORS[estimator](y, t, order, 3) if y else (0, inf)
            indices.append((not y, estimate + exploration * radius))
            if radius < inf:
                assert state["estimates"][arm] == approx(estimate, abs=1e-10)
                assert state["radii"][arm] == approx(exploration * radius)
        best = np.array([index == max(indices) for index in indices])
        assert probabilities(policy) == approx(best / best.sum())
        arm = choose(policy, ABC, 1, rng)[0].arm
        history[arm].append("abc".index(arm) / 2 + rng.standard_t(2.1))
        feed(policy, arm, history[arm][-1:])
    assert None not in state["estimates"].values()


def test_the_truncated_mean_on_paper_drops_a_payoff_as_time_passes():
    # With b = 9 the first payoff, 1.5, counts while 2 ln t ≤ 4: until t = 7.
    policy = robust_ucb("truncated", bound=9)
    feed(policy, "a", [1.5, 1])
    assert feed(policy, "b", [0] * 4)["estimates"]["a"] == 1.25
    state = feed(policy, "b", [0])
    assert (state["estimates"]["a"], state["radii"]["a"]) == (0.5, approx(12 * sqrt(log(8))))


def test_the_median_of_means_on_paper():
    state = feed(robust_ucb("median-of-means"), "a", [1e30, 0, 1, 2, 3, 5, 99])
    assert (state["estimates"]["a"], state["radii"]["a"]) == (4, approx(sqrt(12 * (2 + 32 * log(8)) / 7)))


def test_catoni_on_paper_waits_and_then_finds_the_centre_of_symmetric_payoffs():
    policy = robust_ucb("catoni")
    assert feed(policy, "a", [-1000, 1014] + [6, 8] * 12)["estimates"] == {"a": None}
    state = feed(policy, "a", [6, 8])
    assert (state["estimates"]["a"], state["radii"]["a"]) == (approx(7), approx(2 * sqrt(2 * log(29) / 28)))


def test_catoni_needs_a_variance():
    with pytest.raises(InvalidInput, match="moment_order"):
        robust_ucb("catoni", order=1.5)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_broken_moment_bound_is_warned_of(estimator):
    policy, noise = robust_ucb(estimator), np.random.default_rng(0).normal(size=100)
    feed(policy, "a", noise)
    assert policy.describe().warnings == []
    feed(policy, "b", 4 * noise)
    assert [warning.code for warning in policy.describe().warnings] == ["moment_bound_exceeded"]


@pytest.mark.parametrize("order", [2, 1.5, 1.1])
def test_ape_matches_the_source_in_every_round_and_its_probabilities_are_those_of_its_draw(order):
    policy, rng = create_policy("ape", moment_order=order, scale=0.8), np.random.default_rng(0)
    history = {arm: [] for arm in "abc"}
    for t in range(1, 201):
        arm = choose(policy, ABC, 1, rng)[0].arm
        assert bool(history[arm]) == (t > 3)
        history[arm].append("abc".index(arm) / 4 + rng.standard_t(2.1))
        state = feed(policy, arm, history[arm][-1:])
        assert state["estimates"][arm] == approx(transcriptions.ape_index(history[arm], order, 0.8, 0))
        if t % 50 == 0:
            indices = [
                transcriptions.ape_index(y, order, 0.8, rng.gumbel(size=200_000)) for y in history.values()
            ]
            assert probabilities(policy) == approx(np.bincount(np.argmax(indices, 0)) / 200_000, abs=0.005)


def test_ape_on_paper_is_a_softmax_when_the_counts_are_equal():
    # One payoff y each, at p = 2 and s = 1: e^ψ is 1 + y + y²/2, or its inverse for −y.
    policy = create_policy("ape", moment_order=2, scale=1)
    for arm, payoff in zip("abc", [0, 2, -2], strict=True):
        feed(policy, arm, [payoff])
    assert probabilities(policy) == approx(np.array([1, 5, 0.2]) / 6.2, abs=1e-10)


def test_ape_on_paper_with_very_unequal_counts():
    # The spreads are 1 and s = 1/50 around 0, so b wins with probability E exp(−e^(−sG)), G ~ Gumbel.
    policy = create_policy("ape", moment_order=2, scale=1)
    feed(policy, "a", [0])
    feed(policy, "b", [0] * 2500)
    expected = sum(exp(-g - exp(-g) - exp(-g / 50)) for g in np.arange(-5, 40, 0.1)) * 0.1
    assert probabilities(policy, Offer(["a", "b"]))[1] == approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "parameters", "tolerance"),
    [
        ("ape", {"scale": 1}, 1e-3),
        ("robust-ucb", {"estimator": "catoni", "moment_bound": 3}, 1e-3),
        ("robust-ucb", {"estimator": "median-of-means", "moment_bound": 3}, 0.05),
    ],
)
def test_a_long_history_is_merged_with_little_effect(name, parameters, tolerance, monkeypatch):
    payoffs = 1 + np.random.default_rng(0).standard_t(2.5, 3000)
    exact = feed(create_policy(name, moment_order=2, **parameters), "a", payoffs)["estimates"]["a"]
    for module in (arm_records, robust_means):
        monkeypatch.setattr(module, "MAX_POINTS", 1024)
    policy = create_policy(name, moment_order=2, **parameters)
    assert feed(policy, "a", payoffs)["estimates"]["a"] == approx(exact, abs=tolerance)
    assert max(array.size for array in policy.snapshot().arrays.values()) <= 1024


def test_the_truncated_mean_keeps_only_the_payoffs_that_expire_first(monkeypatch):
    monkeypatch.setattr(robust_means, "MAX_POINTS", 5)
    policy, payoffs = robust_ucb("truncated"), [sqrt(j / 50) for j in range(1, 101)]
    assert feed(policy, "a", payoffs)["estimates"]["a"] == approx(np.mean(payoffs))
    assert policy.snapshot().arrays["values"].size == 5


def test_the_arm_played_longest_ago_is_forgotten_first(monkeypatch):
    monkeypatch.setattr(arm_records, "MAX_REMEMBERED_ARMS", 2)
    policy = robust_ucb("truncated")
    for arm in "abac":
        state = feed(policy, arm, [0])
    assert state["counts"] == {"a": 2, "c": 1}
