import math

import numpy as np
import pytest

from benchmarks.allocation.solver import clarabel_inputs, solve
from hbalgo.allocation.mandate import Limits
from hbalgo.allocation.optimiser import Objective, best_weights


def capped(held, cap=1.0):
    count = len(held)
    return Limits(held, np.zeros(count), np.full(count, cap), np.zeros((0, count)), np.zeros(0), np.zeros(0))


def problem(seed, count, own_risk):
    """Its limits lie around some weights, so they can be met."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(count, rng.choice([1, 3, count]))) * rng.lognormal(size=(count, 1))
    curvature = loadings @ loadings.T / loadings.shape[1] + own_risk * np.diag(0.1 + rng.random(count))
    losses = rng.standard_t(3, (rng.choice([10, 230]), count)) if seed % 2 else None
    objective = Objective(rng.choice([0, 0.1, 3]) * rng.normal(size=count), curvature, losses)
    held = rng.dirichlet(np.ones(count)) * (rng.random(count) < rng.choice([0, 0.5, 1, 1]))
    inner, members = rng.dirichlet(np.ones(count)), rng.integers(0, 2, (rng.choice([0, 3]), count)) * 1.0
    limits = Limits(
        held,
        inner * rng.choice([0, 0, 0.5], count),
        np.minimum(inner * rng.choice([1.01, 2, 100], count), 1),
        members,
        0.9 * members @ inner,
        members @ inner + 0.05,
        rng.choice([math.inf, np.abs(inner - held).sum() + 0.01]),
    )
    return objective, rng.choice([0, 0.01, 0.3, 10]) * rng.choice([0, 1, 4], count), limits


@pytest.mark.parametrize(("count", "problems"), [(2, 30), (3, 30), (10, 30), (50, 10)])
def test_the_optimum_is_that_of_the_problem_written_out_plainly(count, problems):
    for seed in range(problems):
        given = problem(seed, count, own_risk=1)
        weights = best_weights(*given)
        assert weights == pytest.approx(solve(clarabel_inputs(*given), count, 1e-12), abs=1e-4)
        assert abs(weights.sum() - 1) < 1e-12


@pytest.mark.parametrize("count", [2, 5, 40])
def test_without_risk_the_best_arm_takes_all_and_ties_are_split(count):
    flat, free = np.zeros((count, count)), np.zeros(count)
    assert best_weights(Objective(np.arange(count) / 1e3, flat), free, capped(free))[-1] == 1
    assert best_weights(Objective(free, flat), free, capped(free)) == pytest.approx(1 / count)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_scale_does_not_matter(scale):
    for seed in range(10):
        (gains, curvature, losses), costs, limits = given = problem(seed, 10, own_risk=1)
        scaled = Objective(scale * gains, scale * curvature, None if losses is None else scale**0.5 * losses)
        assert best_weights(scaled, scale * costs, limits) == pytest.approx(best_weights(*given), abs=1e-7)


def test_a_trade_that_does_not_pay_is_not_made_at_all():
    held = np.array([0.1, 0.2, 0.7])
    objective = Objective(np.array([0.01, 0, 0]), 0.001 * np.eye(3))
    assert best_weights(objective, np.full(3, 0.01), capped(held)).tolist() == held.tolist()
