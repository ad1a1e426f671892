import numpy as np
import pytest

from benchmarks.allocation.solver import clarabel_inputs, solve
from hbalgo.allocation.optimiser import Objective, best_weights


def problem(seed, count, own_risk):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(count, rng.choice([1, 3, count]))) * rng.lognormal(size=(count, 1))
    curvature = loadings @ loadings.T / loadings.shape[1] + own_risk * np.diag(0.1 + rng.random(count))
    objective = Objective(rng.choice([0, 0.1, 3]) * rng.normal(size=count), curvature)
    holdings = rng.dirichlet(np.ones(count)) * (rng.random(count) < rng.choice([0, 0.5, 1, 1]))
    return objective, holdings, rng.choice([0, 0.01, 0.3, 10]), min(rng.choice([1.01, 2, count]) / count, 1)


def value(weights, objective, holdings, cost):
    gains, curvature = objective
    return gains @ weights - weights @ curvature @ weights / 2 - cost * np.abs(weights - holdings).sum()


@pytest.mark.parametrize(("count", "problems"), [(2, 40), (3, 40), (10, 40), (50, 20), (300, 2)])
def test_the_optimum_is_that_of_an_independent_solver(count, problems):
    for seed in range(problems):
        given = problem(seed, count, own_risk=1)
        weights = best_weights(*given)
        assert weights == pytest.approx(solve(clarabel_inputs(*given), 1e-12), abs=1e-6)
        assert weights.min() >= 0 and weights.max() <= given[-1] and abs(weights.sum() - 1) < 1e-12


@pytest.mark.parametrize("count", [2, 5, 40])
@pytest.mark.parametrize("risk", [0, 1])
def test_flat_objectives_reach_the_same_value(count, risk):
    for seed in range(20):
        (gains, curvature), holdings, cost, cap = problem(seed, count, own_risk=0)
        given = Objective(gains, risk * curvature), holdings, cost
        theirs = solve(clarabel_inputs(*given, cap), 1e-12)
        assert value(best_weights(*given, cap), *given) == pytest.approx(value(theirs, *given), abs=1e-6)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_scale_does_not_matter(scale):
    for seed in range(10):
        (gains, curvature), holdings, cost, cap = given = problem(seed, 10, own_risk=1)
        scaled = best_weights(Objective(scale * gains, scale * curvature), holdings, scale * cost, cap)
        assert scaled == pytest.approx(best_weights(*given), abs=1e-9)


def test_a_trade_that_does_not_pay_is_not_made_at_all():
    holdings = np.array([0.1, 0.2, 0.7])
    weights = best_weights(Objective(np.array([0.01, 0, 0]), 0.001 * np.eye(3)), holdings, 0.01, 1)
    assert weights.tolist() == holdings.tolist()
