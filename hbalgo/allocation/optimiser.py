"""The best weights over a capped simplex, for a quadratic objective with a cost of trading.

A proximal gradient step finds the arms that rest at 0, at the cap or at their holding. Newton steps then
move the others, until one is not blocked by a resting place. No step loses value, and once the resting arms
are the right ones a Newton step lands on the optimum.
"""

from typing import NamedTuple

import numpy as np

from hbalgo.offer import Floats

_MAX_ROUNDS = 500
_TOLERANCE = 1e-10
# Makes the optimum unique where the objective is flat: ties are split equally.
_RIDGE = 1e-8


class Objective(NamedTuple):
    """⟨w, gains⟩ − ½ wᵀ curvature w, with a positive semidefinite curvature."""

    gains: Floats
    curvature: Floats


def best_weights(objective: Objective, holdings: Floats, cost: float, cap: float) -> Floats:
    """Maximise objective − cost · ‖w − holdings‖₁ over 0 ≤ w ≤ cap with Σw = 1."""
    count = len(holdings)
    if count * cap <= 1 or count == 1:
        return np.full(count, min(1 / count, cap))
    search = _Search(objective, np.minimum(holdings, cap), cost, cap)
    weights = search.proximal_step(search.held, 1.0)
    for _ in range(_MAX_ROUNDS):
        improved, blocked = search.newton_step(weights)
        weights = improved if blocked else search.gradient_step(improved)
        if not blocked and search.diagonal @ (weights - improved) ** 2 <= _TOLERANCE**2:
            break
    return _summing_to_one(weights, search.held, cap)


class _Search:
    def __init__(self, objective: Objective, held: Floats, cost: float, cap: float) -> None:
        gains, curvature = objective
        scale = max(np.ptp(gains), curvature.diagonal().max()) or 1.0
        self.gains = (gains - gains.max()) / scale
        self.curvature = curvature / scale + _RIDGE * np.eye(len(held))
        self.diagonal = self.curvature.diagonal()
        # Slopes now differ by at most 3, so a greater cost would change nothing but the rounding.
        self.cost = min(cost, 2 * scale) / scale
        self.held, self.cap = held, cap

    def slopes(self, weights: Floats) -> Floats:
        slopes: Floats = self.gains - self.curvature @ weights
        return slopes

    def proximal_step(self, weights: Floats, stiffness: float) -> Floats:
        """The optimum if the curvature about `weights` were `stiffness` times its diagonal."""
        count, steps = len(weights), 1 / (stiffness * self.diagonal)
        wanted, fee = weights + steps * self.slopes(weights), steps * self.cost
        # Each weight is a part that is kept, which saves the cost, and a part that is bought.
        parts = _fill(
            np.concatenate([wanted + fee, wanted - fee - self.held]),
            np.concatenate([steps, steps]),
            np.concatenate([self.held, self.cap - self.held]),
            1.0,
        )
        kept, bought = parts[:count], parts[count:]
        return np.where((bought > 0) & (bought == self.cap - self.held), self.cap, kept + bought)

    def gradient_step(self, weights: Floats) -> Floats:
        stiffness = 1.0
        while True:
            stepped = self.proximal_step(weights, stiffness)
            move = stepped - weights
            if move @ self.curvature @ move <= 1.5 * stiffness * (self.diagonal @ move**2):
                return stepped
            stiffness *= 4

    def newton_step(self, weights: Floats) -> tuple[Floats, bool]:
        """Better weights in which the resting arms stay, and whether more arms came to rest on the way."""
        (free,) = np.nonzero((weights > 0) & (weights < self.cap) & (weights != self.held))
        if len(free) < 2:
            return weights, False
        start, held, curvature = weights[free], self.held[free], self.curvature[np.ix_(free, free)]
        buying = start > held
        low, high = np.where(buying, held, 0), np.where(buying, self.cap, held)
        slopes = self.slopes(weights)[free] - np.where(buying, self.cost, -self.cost)
        slopes -= slopes.mean()
        uphill, outward = np.linalg.solve(curvature, np.stack([slopes, np.ones(len(free))], axis=1)).T
        direction = uphill - outward * (uphill.sum() / outward.sum())
        ends = np.where(direction > 0, high, low)
        with np.errstate(divide="ignore", over="ignore"):
            lengths = np.abs((ends - start) / direction)
        length, unblocked = 1.0, lengths.min()
        # A long step, bent back within the bounds, brings many arms to rest at once.
        while length > max(unblocked, _TOLERANCE):
            parts = _fill(
                start + length * direction - low, 1 / self.diagonal[free], high - low, (start - low).sum()
            )
            reached = np.where(parts == high - low, high, low + parts)
            move = reached - start
            if slopes @ move > move @ curvature @ move / 2:
                break
            length /= 4
        else:
            length = min(unblocked, 1)
            reached = np.where(lengths <= length, ends, start + length * direction)
        improved = weights.copy()
        improved[free] = reached
        return improved, bool(unblocked < 1)


def _fill(wanted: Floats, steps: Floats, room: Floats, total: float) -> Floats:
    """clip(wanted + level · steps, 0, room), at the level where the parts add up to `total`."""

    def parts_at(level: float) -> Floats:
        return np.minimum(np.maximum(wanted + level * steps, 0), room)

    # The sum is linear between the levels at which a part begins to fill or is full.
    levels = np.sort(np.concatenate([-wanted / steps, (room - wanted) / steps]))
    low, high = 0, len(levels) - 1
    below, above = np.zeros(len(room)), room
    while high - low > 1:
        middle = (low + high) // 2
        parts = parts_at(levels[middle])
        if parts.sum() < total:
            low, below = middle, parts
        else:
            high, above = middle, parts
    rise = above - below
    share = min((total - below.sum()) / rise.sum(), 1) if rise.any() else 0
    return np.minimum(below + share * rise, room)


def _summing_to_one(weights: Floats, held: Floats, cap: float) -> Floats:
    """Without the trades and the remainder that come from rounding alone."""
    weights = np.where(np.abs(weights - held) < 1e-14, held, np.clip(weights, 0, cap))
    missing = 1 - weights.sum()
    if abs(missing) > 1e-13:
        room = cap - weights if missing > 0 else weights
        weights[room.argmax()] += np.sign(missing) * min(abs(missing), room.max())
    return weights
