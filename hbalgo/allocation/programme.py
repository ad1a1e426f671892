"""A quadratic programme, put together block by block and solved by Clarabel."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hbalgo.offer import Floats

_TOLERANCE = 1e-11

Variables = NDArray[np.intp]
# The rows, columns and values of some entries of a matrix.
_Entries = tuple[NDArray[np.intp], NDArray[np.intp], Floats]


class Infeasible(Exception):
    """No values meet the constraints."""


class Programme:
    """Minimises the variables' prices plus their curvature. The first ones, `weights`, add up to 1."""

    def __init__(self, prices: Floats) -> None:
        self.weights = np.arange(len(prices))
        self._prices = prices
        self._curvature: list[_Entries] = [(self.weights[:0], self.weights[:0], np.zeros(0))]
        self._constraints: list[_Entries] = []
        self._limits = np.zeros(0)
        self.at_most([1], (np.ones((1, len(prices))), self.weights))

    def add_variables(self, prices: ArrayLike) -> Variables:
        first, self._prices = len(self._prices), np.append(self._prices, prices)
        return np.arange(first, len(self._prices))

    def add_curvature(self, matrix: Floats, variables: Variables) -> None:
        """Adds ½ xᵀ matrix x."""
        rows, columns = np.nonzero(np.triu(matrix))
        self._curvature.append((variables[rows], variables[columns], matrix[rows, columns]))

    def at_most(self, limits: ArrayLike, *terms: tuple[Floats | float, Variables]) -> None:
        """The terms' sum is at most `limits`. A term is a matrix, or a number, times some variables."""
        for factor, variables in terms:
            if isinstance(factor, np.ndarray):
                rows, columns = np.nonzero(factor)
                values = factor[rows, columns]
            else:
                rows = columns = np.arange(len(variables))
                values = np.full(len(variables), factor, np.float64)
            self._constraints.append((len(self._limits) + rows, variables[columns], values))
        self._limits = np.append(self._limits, limits)

    def solve(self) -> Floats:
        """The weights, as near to the optimum as the solver came."""
        # It brings SciPy with it, which a program that never allocates should not wait for.
        import clarabel

        settings = clarabel.DefaultSettings()
        # One thread gives the same sums every time.
        settings.verbose, settings.max_threads = False, 1
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = _TOLERANCE
        rows, columns = len(self._limits), len(self._prices)
        solution = clarabel.DefaultSolver(
            _matrix(self._curvature, columns, columns),
            self._prices,
            _matrix(self._constraints, rows, columns),
            self._limits,
            [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(rows - 1)],
            settings,
        ).solve()
        if "PrimalInfeasible" in str(solution.status):
            raise Infeasible
        return np.array(solution.x[: len(self.weights)])


def _matrix(entries: list[_Entries], height: int, width: int) -> Any:
    from scipy.sparse import csc_array

    rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
    return csc_array((values, (rows, columns)), (height, width))
