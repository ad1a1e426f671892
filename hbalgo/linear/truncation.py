"""TOFU's estimator, without truncating all past payoffs again in each round.

|u_iτ y_τ| ≤ ‖y_τ x_τ‖_{V⁻¹}, which only falls. Once that norm is under every threshold to come, y_τ x_τ can
never be truncated again and is folded into one running sum. The estimate is the same, and few rows stay.
"""

from typing import Any

import numpy as np

from hbalgo.linear.gram import Gram
from hbalgo.offer import Floats
from hbalgo.policy import Arrays


class Truncation:
    """Σ y x of the observations that are learned whole, and the others one by one.

    Attributes:
        folded_early: observations that were folded only because more than `most` were kept.
    """

    def __init__(self, dimension: int, most: int) -> None:
        self.folded_early = 0
        self._most = most
        self._sums = np.zeros(dimension)
        self._rows: Floats = np.empty((0, dimension))
        # x and then y of each row, to be shown.
        self._history: Floats = np.empty((0, dimension + 1))

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, gram: Gram, vector: Floats, payoff: float, floor: float, spared: int = 0) -> float:
        """Fold the rows whose norm is at most `floor`, but for the latest `spared`. Give the largest norm."""
        rows = np.concatenate([self._rows, payoff * vector[None]])
        norms = gram.norms(rows)
        kept = norms > floor
        kept[max(len(rows) - spared, 0) :] = True
        if np.count_nonzero(kept) > self._most:
            kept[norms[: len(rows) - spared].argmin()] = False
            self.folded_early += 1
        self._sums += rows[~kept].sum(axis=0)
        self._rows = rows[kept]
        self._history = np.concatenate([self._history, np.append(vector, payoff)[None]])[kept]
        return float(norms.max())

    def whole_estimate(self, gram: Gram) -> Floats:
        """θ̂ when nothing is truncated."""
        return gram.solve(self._sums + self._rows.sum(axis=0) if len(self) else self._sums)

    def estimate(self, gram: Gram, threshold: float) -> tuple[Floats, Floats]:
        """θ̂, and what it would gain if each truncated term counted as large as the threshold."""
        root = gram.inverse_root()
        terms = self._rows @ root
        whole = np.abs(terms) <= threshold
        theta = root @ (root @ self._sums + terms.sum(axis=0, where=whole))
        return theta, root @ (threshold * np.sign(terms).sum(axis=0, where=~whole))

    def state(self, gram: Gram, threshold: float, sign: float) -> dict[str, Any]:
        """`sign` turns a payoff back into the one that was reported."""
        terms = self._rows @ gram.inverse_root() if len(self) else self._rows
        truncated = np.abs(terms).max(axis=1) > threshold
        history = [
            {"vector": row[:-1], "payoff": sign * row[-1], "truncated": is_truncated}
            for row, is_truncated in zip(self._history.tolist(), truncated.tolist(), strict=True)
        ]
        return {"threshold": threshold, "kept_observations": len(self), "history": history}

    def arrays(self) -> Arrays:
        return {
            "sums": self._sums,
            "rows": self._rows,
            "history": self._history,
            "folded_early": np.array(self.folded_early),
        }

    def restore(self, arrays: Arrays) -> None:
        self._sums, self._rows = arrays["sums"], arrays["rows"]
        self.folded_early = int(arrays["folded_early"])
        self._history = arrays["history"] if "history" in arrays else _factored(self._rows)


def _factored(rows: Floats) -> Floats:
    """Release 0.1.0 stored only the products y x. Taking x to have length 1 is exact for bare ids."""
    payoffs = np.copysign(np.linalg.norm(rows, axis=1), rows.sum(axis=1))[:, None]
    return np.hstack([rows / payoffs + 0.0, payoffs])
