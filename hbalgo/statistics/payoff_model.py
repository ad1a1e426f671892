"""The doubly robust estimator's guess at a payoff. A poor guess costs it precision, and nothing else."""

import math
import zlib

import numpy as np

from hbalgo.offer import ArmSet, Floats, NamedFeatures, Observation, Offer
from hbalgo.statistics.moments import Groups

_ARM_CELLS = 1024
_CONTEXT_CELLS = 512
# A residual counts as at most this many mean residuals, so that one outlier does not spoil later guesses.
_CLIP = 10


class PayoffModel:
    """Each slot's mean, plus a hashed effect for each arm and for each arm with each context value."""

    def __init__(self) -> None:
        self._count = 0
        self._scale = 0.0
        # By slot, the count and the mean.
        self._slots: dict[int, tuple[int, float]] = {}
        self._effects = np.zeros((_ARM_CELLS, _CONTEXT_CELLS))
        self._visits = np.zeros((_ARM_CELLS, _CONTEXT_CELLS))

    def predict(self, offer: Offer, slot: int) -> Floats:
        """(K,) payoffs."""
        effects = self._effects[offer.arms.derived(_rows)[:, None], _columns(offer.context)]
        payoffs: Floats = self._slots.get(slot, (0, 0.0))[1] + effects.sum(axis=1)
        return payoffs

    def update(self, observation: Observation) -> None:
        row = observation.offer.arms.derived(_rows)[observation.index]
        columns = _columns(observation.offer.context)
        effects, visits = self._effects[row], self._visits[row]
        count, mean = self._slots.get(observation.slot, (0, 0.0))
        residual = observation.payoff - mean - float(effects[columns].sum())
        if self._count and self._scale:
            residual = min(max(residual, -_CLIP * self._scale), _CLIP * self._scale)
        self._count += 1
        self._scale += (abs(residual) - self._scale) / self._count
        self._slots[observation.slot] = count + 1, mean + residual / (count + 1)
        for column in columns:
            visits[column] += 1
            # Together the steps stay below the whole residual.
            effects[column] += residual / (visits[column] + 2 * len(columns))


def _rows(arms: ArmSet) -> Groups:
    return np.array([_hashed(arm) % _ARM_CELLS for arm in arms.ids], np.intp)


def _columns(context: NamedFeatures) -> list[int]:
    """Column 0 is the arm's own. Numbers are told apart by sign and power of two. Lists are left out."""
    cells = (
        (name, value if isinstance(value, str) else (value < 0, value == 0, math.frexp(value)[1]))
        for name, value in context.items()
        if not isinstance(value, tuple)
    )
    return [0, *(1 + _hashed(cell) % (_CONTEXT_CELLS - 1) for cell in cells)]


def _hashed(value: object) -> int:
    return zlib.crc32(ascii(value).encode())
