"""The matrix V = λI + Σ x xᵀ of a ridge regression."""

import math

import numpy as np

from hbalgo.offer import Floats
from hbalgo.policy import Arrays

# Below this a vector changes no digit of the factor, and its direction cannot be normalised.
_NEGLIGIBLE_LEVERAGE = 1e-100


class Gram:
    """V, with a factor W such that V⁻¹ = W Wᵀ.

    W is updated in O(d²) by Potter's square-root method. Each step multiplies it by a contraction, so it
    stays finite and V⁻¹ stays positive where factorising V itself would fail: on huge or collinear features.

    Attributes:
        matrix: (d, d) V, kept only to be shown.
        log_volume: ln √(det V / λ^d).
    """

    def __init__(self, dimension: int, ridge: float) -> None:
        self.matrix = np.eye(dimension) * float(ridge)
        self._factor = np.eye(dimension) / math.sqrt(ridge)
        self.log_volume = 0.0

    def add(self, vector: Floats) -> None:
        self.matrix += vector[:, None] * vector
        whitened = self.whiten(vector)
        leverage = float(whitened @ whitened)
        if leverage < _NEGLIGIBLE_LEVERAGE:
            return
        direction = whitened / math.sqrt(leverage)
        along = (self._factor @ direction)[:, None] * direction
        # In two steps, because 1 − 1/√(1 + leverage) rounds to 1 for a huge vector.
        self._factor -= along
        self._factor += along / math.sqrt(1 + leverage)
        self.log_volume += math.log1p(leverage) / 2

    def whiten(self, vectors: Floats) -> Floats:
        """(..., d) vectors in coordinates where ‖x‖_{V⁻¹} is the Euclidean norm."""
        return vectors @ self._factor

    def norms(self, vectors: Floats) -> Floats:
        """‖x‖_{V⁻¹} of each of (n, d) vectors."""
        whitened = self.whiten(vectors)
        norms: Floats = np.sqrt(np.vecdot(whitened, whitened))
        return norms

    def solve(self, vector: Floats) -> Floats:
        """V⁻¹ x."""
        return self._factor @ self.whiten(vector)

    def inverse_root(self) -> Floats:
        """The symmetric V^(−1/2)."""
        diagonal = self._factor.diagonal()
        if np.count_nonzero(self._factor) == np.count_nonzero(diagonal):  # One-hot arms.
            return np.diag(np.abs(diagonal))
        axes, lengths, _ = np.linalg.svd(self._factor)
        root: Floats = (axes * lengths) @ axes.T
        return root

    def arrays(self) -> Arrays:
        return {"gram": self.matrix, "factor": self._factor, "log_volume": np.array(self.log_volume)}

    def restore(self, arrays: Arrays) -> None:
        self.matrix, self._factor = arrays["gram"], arrays["factor"]
        self.log_volume = float(arrays["log_volume"])
