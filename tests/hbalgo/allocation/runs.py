"""Plays a policy through a table of returns."""

import numpy as np

from hbalgo.allocation import Period
from hbalgo.allocation.period import drifted, equal_weights


def names(count):
    return [f"arm-{index:04}" for index in range(count)]


def market(means, periods, seed=0, noise=0.005):
    rng = np.random.default_rng(seed)
    return means + 0.005 * rng.standard_t(3, (periods, 1)) + noise * rng.standard_t(3, (periods, len(means)))


def teach(policy, returns, arms=None):
    """Tell it each arm's returns, without asking for weights."""
    arms = arms or names(returns.shape[1])
    for row in returns.tolist():
        policy.update(Period(equal_weights(arms), payoffs=dict(zip(arms, row, strict=True))))
    return policy


def weights_of(policy, arms, holdings=None, seed=0):
    return np.array(list(policy.allocate(arms, holdings, np.random.default_rng(seed)).values()))


def play(policy, returns, totals=False, seed=0):
    """The weights and the turnover of each period."""
    arms, rng, holdings, periods = names(returns.shape[1]), np.random.default_rng(seed), {}, []
    for row in returns.tolist():
        period = Period(policy.allocate(arms, holdings, rng), holdings, dict(zip(arms, row, strict=True)))
        policy.update(Period(period.weights, holdings, payoff=period.total) if totals else period)
        holdings = drifted(period.weights, period.payoffs)
        periods.append(period)
    return np.array([list(p.weights.values()) for p in periods]), np.array([p.turnover for p in periods])


def stored(follower):
    return {key: (array.shape, array.tobytes()) for key, array in follower.snapshot().arrays.items()}


def odd_periods(count, seed, largest=1e30):
    """Both kinds of feedback, with arms that come and go, gaps, zeros and huge payoffs."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        arms = rng.choice(names(9), rng.integers(2, 8), replace=False).tolist()
        weights = dict(zip(arms, rng.dirichlet(np.ones(len(arms))).tolist(), strict=True))
        holdings = dict(zip(names(4), 0.9 * rng.dirichlet(np.ones(4)), strict=True))
        scales = rng.choice([0, 1e-300, 0.01, 0.01, 0.01, largest], len(arms))
        returns = (scales * rng.uniform(-1, 1, len(arms))).tolist()
        if rng.random() < 0.4:
            yield Period(weights, holdings, payoff=returns[0])
        else:
            yield Period(weights, holdings, dict(zip(arms[: rng.integers(1, 8)], returns, strict=False)))
