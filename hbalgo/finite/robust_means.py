"""The three robust estimators of a mean in Bubeck, Cesa-Bianchi and Lugosi (2013), with their radii."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from hbalgo.finite.arm_records import MAX_POINTS, ArmRecord, Sample, no_points
from hbalgo.offer import Floats

_LARGEST_CONFIDENCE = 2 * math.log(2**63)
_ROOT_STEPS = 100


class Level(NamedTuple):
    """The moment's order p and bound, and Λ = 2 ln t, which only rises."""

    order: float
    bound: float
    confidence: float


class RobustMean(ArmRecord, ABC):
    bounds_raw_moment: ClassVar[bool] = False
    # The last estimate, and the Λ below which it stands.
    _cached = (0.0, -math.inf)

    @abstractmethod
    def _estimate(self, level: Level) -> tuple[float, float]:
        """The estimate, and the Λ below which it stands."""

    @staticmethod
    @abstractmethod
    def radii(counts: Floats, level: Level) -> Floats: ...

    def learn(self, payoff: float, level: Level) -> None:
        self.add(payoff)
        self._cached = (0.0, -math.inf)

    def estimate(self, level: Level) -> float:
        if level.confidence >= self._cached[1]:
            self._cached = self._estimate(level)
        return self._cached[0]


@dataclass
class TruncatedMean(RobustMean):
    """The j-th payoff counts while |y| ≤ (b j/Λ)^(1/p). Only those that Λ can still overtake are kept."""

    bounds_raw_moment = True

    settled_sum: float = field(default=0.0, metadata={"stored": "settled_sum"})
    values: Floats = field(default_factory=no_points, metadata={"stored": "values"})
    # The Λ up to which each value counts.
    expiries: Floats = field(default_factory=no_points, metadata={"stored": "expiries"})

    def learn(self, payoff: float, level: Level) -> None:
        super().learn(payoff, level)
        size, allowance = abs(payoff) ** level.order, level.bound * self.count
        if size * _LARGEST_CONFIDENCE <= allowance:
            self.settled_sum += payoff
            return
        values, expiries = np.append(self.values, payoff), np.append(self.expiries, allowance / size)
        kept = expiries >= level.confidence
        if np.count_nonzero(kept) > MAX_POINTS:
            kept[expiries.argmax()] = False
            self.settled_sum += float(values[expiries.argmax()])
        self.values, self.expiries = values[kept], expiries[kept]

    def _estimate(self, level: Level) -> tuple[float, float]:
        counted = self.expiries >= level.confidence
        total = self.settled_sum + float(self.values[counted].sum())
        return total / self.count, float(self.expiries[counted].min(initial=math.inf))

    @staticmethod
    def radii(counts: Floats, level: Level) -> Floats:
        order, bound, confidence = level
        return 4 * math.pow(bound, 1 / order) * (confidence / counts) ** ((order - 1) / order)


@dataclass
class MedianOfMeans(RobustMean):
    """Payoffs in order, summed in blocks that double in size whenever there are too many."""

    block_size: int = field(default=1, metadata={"stored": "block_size"})
    block_sums: Floats = field(default_factory=no_points, metadata={"stored": "block_sums"})

    def add(self, payoff: float) -> None:
        if self.count == MAX_POINTS * self.block_size:
            self.block_sums = self.block_sums.reshape(-1, 2).sum(axis=1)
            self.block_size *= 2
        if self.count % self.block_size == 0:
            self.block_sums = np.append(self.block_sums, 0.0)
        self.block_sums[-1] += payoff
        super().add(payoff)

    def _estimate(self, level: Level) -> tuple[float, float]:
        groups = max(1, math.floor(min(1 + 8 * level.confidence, self.count / 2)))
        edges = np.arange(groups + 1) * (self.count // groups) // self.block_size
        sums = np.add.reduceat(self.block_sums[: edges[-1]], edges[:-1])
        median = float(np.median(sums / (np.diff(edges) * self.block_size)))
        return median, math.inf if groups >= self.count // 2 else groups / 8

    @staticmethod
    def radii(counts: Floats, level: Level) -> Floats:
        order, bound, confidence = level
        return math.pow(12 * bound, 1 / order) * ((2 + 16 * confidence) / counts) ** ((order - 1) / order)


@dataclass
class CatoniMean(Sample, RobustMean):
    """The root m of Σ ψ(a(y − m)), with ψ(z) = sign(z) ln(1 + |z| + z²/2). It needs n ≥ 4Λ."""

    def _estimate(self, level: Level) -> tuple[float, float]:
        count, (_, variance, confidence) = self.count, level
        spread = variance + 2 * variance * confidence / (count - 2 * confidence)
        root = self._root(math.sqrt(2 * confidence / (count * spread)))
        return root, math.nextafter(confidence, math.inf)

    def _root(self, scale: float) -> float:
        """Newton's method from the median, halving the bracket whenever a step would leave it."""
        low, high = float(self.values.min()), float(self.values.max())
        middle = len(self.values) // 2
        root = float(np.partition(self.values, middle)[middle])
        for _ in range(_ROOT_STEPS):
            residuals = scale * (self.values - root)
            sizes = np.abs(residuals)
            growth = sizes * (1 + sizes / 2)
            pull = float(self.weights @ np.copysign(np.log1p(growth), residuals))
            step = pull / (scale * float(self.weights @ ((1 + sizes) / (1 + growth))))
            # Convergence is quadratic, so what this last step leaves is rounding.
            if abs(pull) <= 1e-7 * self.count or root + step == root:
                return min(max(root + step, low), high)
            low, high = (root, high) if pull > 0 else (low, root)
            root = root + step if low < root + step < high else (low + high) / 2
        return root

    @staticmethod
    def radii(counts: Floats, level: Level) -> Floats:
        _, variance, confidence = level
        return np.where(counts < 4 * confidence, np.inf, 2 * np.sqrt(variance * confidence / counts))
