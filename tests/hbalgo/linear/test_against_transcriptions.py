from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hbalgo import Observation, Offer, Problem, choose, create_policy
from hbalgo.scenarios import create_scenario, noise_rng
from tests.hbalgo.linear import transcriptions

COMMON = {"theta_bound": 1.5, "delta": 0.2, "ridge": 0.7}
MOMENTS = [
    {"moment_order": 2.0, "moment_bound": 4.0, "horizon": 2000, **COMMON},
    {"moment_order": 1.4, "moment_bound": 2.5, "horizon": 3000, **COMMON},
]
CASES = [
    ("oful", {"noise_scale": 1.2, "arm_bound": 2.0, **COMMON}),
    *((name, parameters) for name in ("tofu", "crt", "menu", "mom") for parameters in MOMENTS),
]
EPOCH_LENGTHS = {"menu": transcriptions.menu_epoch_length, "mom": transcriptions.mom_epoch_length}


def assert_same_state(policy, theta, gram, radius):
    state = policy.describe().state
    assert_allclose(state["theta"], theta, rtol=0, atol=1e-9)
    assert_allclose(state["gram"], gram, rtol=1e-12)
    assert_allclose(state["radius"], radius, rtol=1e-10)


@pytest.mark.parametrize(("goal", "exploration"), [("maximize", 1.0), ("minimize", 0.02)])
@pytest.mark.parametrize(("name", "parameters"), CASES)
def test_every_round_matches_the_paper(name, parameters, goal, exploration):
    rng = np.random.default_rng(1)
    policy = create_policy(name, Problem(goal, dimension=4), exploration=exploration, **parameters)
    epoch = EPOCH_LENGTHS[name](**parameters) if name in EPOCH_LENGTHS else 1
    rounds = 250 if epoch == 1 else 6 * epoch + 1
    truth, X, y = rng.random(4), np.zeros((rounds, 4)), np.zeros(rounds)
    for t in range(rounds):
        if t % epoch == 0:
            arms = rng.random((6, 4))
            theta, gram, beta = getattr(transcriptions, name)(X[:t], y[:t], **parameters)
            assert_same_state(policy, theta, gram, exploration * beta)
            offer, expected = Offer(arms), transcriptions.best_arm(arms, theta, gram, exploration * beta)
        (choice,) = choose(policy, offer, 1, rng)
        assert (choice.arm, choice.probability) == (str(expected), 1)
        X[t], y[t] = arms[expected], arms[expected] @ truth + rng.standard_t(2.1)
        policy.update(Observation(offer, choice.arm, y[t] if goal == "maximize" else -y[t]))


@pytest.mark.parametrize("world", ["S3", "S4"])
def test_tofu_folds_away_nearly_every_row_and_keeps_the_literal_estimate(world):
    scenario, rng = create_scenario(world, 0), np.random.default_rng(0)
    facts = scenario.facts()
    parameters = {
        "moment_order": 1.5,
        "moment_bound": facts.raw_moment,
        "horizon": 10_000,
        "theta_bound": facts.theta_bound,
        "delta": 0.1,
        "ridge": 1.0,
    }
    policy = create_policy("tofu", scenario.problem, **parameters)
    X, y, kept = np.zeros((2000, scenario.problem.dimension)), np.zeros(2000), []
    for t, (offer, _, payoffs) in enumerate(islice(scenario.rounds(noise_rng(0)), 2000)):
        arm = choose(policy, offer, 1, rng)[0].arm
        X[t], y[t] = offer.arms.vectors[int(arm)], payoffs[int(arm)]
        policy.update(Observation(offer, arm, y[t]))
        if t < 100 or t % 200 == 199:
            assert_same_state(policy, *transcriptions.tofu(X[: t + 1], y[: t + 1], **parameters))
            kept.append(policy.describe().state["kept_observations"])
    assert 0 < max(kept) < 60


def test_tofu_matches_the_paper_on_one_hot_arms():
    rng, offer = np.random.default_rng(0), Offer(["a", "b", "c"])
    policy = create_policy("tofu", Problem(arms=offer.arms), **MOMENTS[0])
    chosen, y = rng.integers(3, size=200), 3 * rng.standard_t(2, 200)
    for t in range(200):
        policy.update(Observation(offer, "abc"[chosen[t]], y[t]))
        assert_same_state(policy, *transcriptions.tofu(np.eye(3)[chosen[: t + 1]], y[: t + 1], **MOMENTS[0]))
