"""The allocation problem as Clarabel, an independent convex solver, takes it."""

import clarabel
import numpy as np
from scipy import sparse

from hbalgo.allocation.optimiser import Objective
from hbalgo.offer import Floats


def clarabel_inputs(objective: Objective, holdings: Floats, cost: float, cap: float) -> tuple[object, ...]:
    """The variables are the weights, and then a bound on each arm's trade."""
    count = len(holdings)
    same = sparse.identity(count)
    quadratic = sparse.block_diag([sparse.triu(objective.curvature), 0 * same], format="csc")
    linear = np.concatenate([-objective.gains, np.full(count, cost)])
    rows = [[np.ones((1, count)), None], [-same, None], [same, None], [same, -same], [-same, -same]]
    bounds = np.concatenate([[1], np.zeros(count), np.full(count, cap), holdings, -holdings])
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(4 * count)]
    return quadratic, linear, sparse.bmat(rows, format="csc"), bounds, cones


def solve(inputs: tuple[object, ...], tolerance: float = 1e-8) -> Floats:
    """The default tolerance is Clarabel's own."""
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    variables = np.array(clarabel.DefaultSolver(*inputs, settings).solve().x)
    return variables[: len(variables) // 2]
