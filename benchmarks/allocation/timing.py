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
from hbalgo.allocation.mandate import limits_of
from hbalgo.allocation.objective import objective_of
from hbalgo.allocation.period import equal_weights
from hbalgo.allocation.returns import ReturnsModel

_ARMS, _PERIODS = [f"{index:03}" for index in range(500)], 500
_CAP = {"cost": COST, "max_weight": 0.05, "risk_aversion": 30}
_MANDATE = _CAP | {
    "groups": [{"arms": _ARMS[first::10], "min": 0.08, "max": 0.11} for first in range(10)],
    "max_turnover": 0.2,
}
_CASES = {"A cap": _CAP, "Also ten groups and turnover": _MANDATE, "Also `cvar`": _MANDATE | {"risk": "cvar"}}


def report() -> str:
    rng, count = np.random.default_rng(0), len(_ARMS)
    common = rng.standard_t(3, (_PERIODS, 1)) * rng.uniform(0.5, 1.5, count)
    own = rng.standard_t(3, (_PERIODS, count)) * rng.uniform(0.5, 2, count)
    model, taught = ReturnsModel(), create_policy("portfolio")
    for row in (rng.normal(0, 0.001, count) + 0.005 * (common + own)).tolist():
        payoffs = dict(zip(_ARMS, row, strict=True))
        model.update(payoffs)
        taught.update(Period({}, payoffs=payoffs))
    rows, holdings = [], equal_weights(_ARMS)
    for name, parameters in _CASES.items():
        policy = create_policy("portfolio", **parameters)
        policy.restore(taught.snapshot())
        objective = objective_of(model, _ARMS, policy.settings)
        limits = limits_of(policy.settings, _ARMS, holdings, ())
        inputs = clarabel_inputs(objective, np.full(count, COST / model.horizon()), limits)
        allocate = partial(policy.allocate, _ARMS, holdings, rng)
        ours, theirs = (
            min(timeit.repeat(call, timer=time.process_time, number=1, repeat=3))
            for call in (allocate, partial(solve, inputs, count))
        )
        apart = np.abs(solve(inputs, count, 1e-13) - list(allocate().values())).max()
        rows.append([name, f"{ours / theirs:.1f}", f"{apart:.0e}"])
    return table(["Mandate", "CPU time over Clarabel's", "Largest difference in a weight"], rows)
