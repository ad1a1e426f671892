"""The allocation problem written out plainly for Clarabel, as a check on how the policy poses it."""

import math

import clarabel
import numpy as np
from scipy import sparse

from hbalgo.allocation.mandate import Limits
from hbalgo.allocation.optimiser import Objective
from hbalgo.offer import Floats


def clarabel_inputs(objective: Objective, costs: Floats, limits: Limits) -> tuple[object, ...]:
    """The variables are the weights, the trades, each period's loss beyond a threshold, that, and CVaR."""
    count = len(costs)
    losses = np.zeros((1, count)) if objective.losses is None else objective.losses
    same, each, periods = sparse.identity(count), sparse.identity(len(losses)), np.ones((len(losses), 1))
    one, across, zeros = np.ones((1, 1)), np.ones((1, count)), np.zeros(len(losses))
    rows = [
        ([across, None, None, None, None], [1]),
        ([-same, None, None, None, None], -limits.low),
        ([same, None, None, None, None], limits.high),
        ([-limits.members, None, None, None, None], -limits.group_low),
        ([limits.members, None, None, None, None], limits.group_high),
        ([same, -same, None, None, None], limits.held),
        ([-same, -same, None, None, None], -limits.held),
        ([None, across, None, None, None], [limits.turnover if math.isfinite(limits.turnover) else 3]),
        ([losses, None, -each, -periods, None], zeros),
        ([None, None, -each, None, None], zeros),
        ([None, None, periods.T / max(0.05 * len(losses), 1), one, -one], [0]),
    ]
    matrix = sparse.bmat([blocks for blocks, _ in rows], format="csc")
    flat = sparse.csc_matrix((count + len(losses) + 1,) * 2)
    quadratic = sparse.block_diag([sparse.triu(objective.curvature), flat, one], format="csc")
    linear = np.concatenate([-objective.gains, costs, zeros, [0, 0]])
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(matrix.shape[0] - 1)]
    return quadratic, linear, matrix, np.concatenate([bounds for _, bounds in rows]), cones


def solve(inputs: tuple[object, ...], count: int, tolerance: float = 1e-8) -> Floats:
    """The `count` weights. The default tolerance is Clarabel's own."""
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    return np.array(clarabel.DefaultSolver(*inputs, settings).solve().x[:count])
