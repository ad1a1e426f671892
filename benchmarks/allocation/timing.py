"""A whole allocation over 500 arms, against Clarabel's solution of the same problem."""

import time
import timeit
from functools import partial

import numpy as np

from benchmarks.allocation.runs import COST
from benchmarks.allocation.solver import clarabel_inputs, solve
from benchmarks.pages import table
from hbalgo import create_policy
from hbalgo.allocation import Period
from hbalgo.allocation.period import equal_weights
from hbalgo.allocation.returns import ReturnsModel

_ARMS, _PERIODS, _CAP = 500, 500, 0.05


def report() -> str:
    rng, arms = np.random.default_rng(0), [f"{index:03}" for index in range(_ARMS)]
    common = rng.standard_t(3, (_PERIODS, 1)) * rng.uniform(0.5, 1.5, _ARMS)
    own = rng.standard_t(3, (_PERIODS, _ARMS)) * rng.uniform(0.5, 2, _ARMS)
    returns = rng.normal(0, 0.001, _ARMS) + 0.005 * (common + own)
    equal, model = equal_weights(arms), ReturnsModel()
    policies = [create_policy("portfolio", cost=COST, max_weight=_CAP, risk_aversion=g) for g in (1, 30)]
    for row in returns.tolist():
        payoffs = dict(zip(arms, row, strict=True))
        model.update(payoffs)
        for policy in policies:
            policy.update(Period(equal, payoffs=payoffs))
    rows = []
    for policy in policies:
        risk_aversion = policy.settings.risk_aversion
        for start, holdings in {"cash": dict.fromkeys(arms, 0.0), "equal weights": equal}.items():
            objective, held = model.objective(arms, risk_aversion), np.array(list(holdings.values()))
            inputs = clarabel_inputs(objective, held, COST / model.horizon(), _CAP)
            allocate = partial(policy.allocate, arms, holdings, rng)
            ours, theirs = (
                min(timeit.repeat(call, timer=time.process_time, number=1, repeat=5))
                for call in (allocate, partial(solve, inputs))
            )
            apart = np.abs(solve(inputs, 1e-13) - list(allocate().values())).max()
            rows.append([risk_aversion, start, f"{ours / theirs:.2f}", f"{apart:.0e}"])
    return table(
        ["`risk_aversion`", "Holdings", "CPU time over Clarabel's", "Largest difference in a weight"], rows
    )
