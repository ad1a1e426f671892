"""A linear bandit, for periods of which only the whole allocation's return is known.

A total is the baseline plus ⟨weights, gaps⟩ plus noise. Totals and weights are both taken about their recent
means, which removes the baseline even if it drifts. The gaps come from a regression of the one, clipped, on
the other, and an allocation is the best one for a draw from the posterior (Thompson sampling).
"""

import math
from collections.abc import Sequence

import numpy as np

from hbalgo.allocation.arm_table import ArmTable, Arrays
from hbalgo.allocation.optimiser import Objective
from hbalgo.allocation.period import Weights
from hbalgo.offer import Floats

# The first totals other than 0 only set the scale, by their median, so that a bad one cannot.
_WARM_UP = 5
_DECAY = 0.5 ** (1 / 2000)
_RECENT_PERIODS = 100
_SIZE_PERIODS = 30
# In usual sizes of a deviation.
_CLIP = 2.0
_LEAST_SIZE = 1e-30
# The variances that the gaps may have among the arms, over the noise's, and their log odds beforehand.
_SPREADS = np.geomspace(0.003, 30, 9)[:, None]
_LOG_ODDS = -0.25 * np.log(_SPREADS[:, 0])
# A draw's width for each spread. Exact Thompson sampling has 1, which on faint gaps explores more than
# a few thousand periods repay. Plain gaps are learned in a few periods, so every arm is worth a try.
_DRAW_WIDTHS = np.clip(1.5 * _SPREADS**0.35, 0.3, 2)
# These draws ignore the data. Without them a change in an arm that is not held would never be seen.
_BLIND_SHARE = 0.02
# Arms that are no longer offered stay in the regression, since the others were measured against them.
_ABSENT_ARMS = 30
# A draw is held until the cost of changing arms is about this share of the noise in each period.
_COST_SHARE = 0.02
_LONGEST_HOLD = 50


class TotalsModel:
    def __init__(self) -> None:
        self.table = ArmTable("totals", recent_weight=1, total_products=1, weight_products=2)
        self.first: list[float] = []
        self.periods = self.recent_total = self.size = self.noise_variance = 0.0

    @property
    def ready(self) -> bool:
        return len(self.first) == _WARM_UP

    def update(self, weights: Weights, total: float) -> None:
        if not self.ready:
            self._warm_up(total)
            return
        arms, table = sorted(weights), self.table
        held = table.spread(table.admit(arms), np.array([weights[arm] for arm in arms]))
        limit = _CLIP * self.size
        surprise = min(max(total - self.recent_total, -limit), limit)
        shift = held - table["recent_weight"]

        self.periods += 1
        rate = 1 / min(self.periods, _RECENT_PERIODS)
        table["recent_weight"] += rate * shift
        self.recent_total += rate * surprise
        table["total_products"] *= _DECAY
        table["total_products"] += (1 - rate) * surprise * shift
        table["weight_products"] *= _DECAY
        table["weight_products"] += (1 - rate) * np.outer(shift, shift)

        self.noise_variance += (surprise**2 - self.noise_variance) / min(self.periods + 1, _RECENT_PERIODS)
        # Totals of exactly 0 must not shrink the clip until every sale is cut off.
        if total:
            self.size += (abs(surprise) - self.size) / min(self.periods + 1, _SIZE_PERIODS)
            self.size = max(self.size, _LEAST_SIZE)

    def _warm_up(self, total: float) -> None:
        if total:
            self.first.append(total)
            self.recent_total = float(np.median(self.first))
            self.size = max(float(np.median(np.abs(self.first))), _LEAST_SIZE)
            self.noise_variance = self.size**2

    def objective(self, arms: Sequence[str], risk_aversion: float, rng: np.random.Generator) -> Objective:
        """For one draw of the gaps. Totals show little of each arm's risk, so all are given the same."""
        return Objective(self._draw(arms, rng), risk_aversion * self.noise_variance * np.eye(len(arms)))

    def _draw(self, arms: Sequence[str], rng: np.random.Generator) -> Floats:
        """First how much the arms differ, and then the gaps."""
        if rng.random() < _BLIND_SHARE:
            return self._noise() * rng.standard_normal(len(arms))
        axes, means, variances, log_odds = self._posteriors([*arms, *self.table.others(arms, _ABSENT_ARMS)])
        # The greatest of log odds plus Gumbel noise is a draw from those odds.
        spread = (log_odds + rng.gumbel(size=len(log_odds))).argmax()
        chance = _DRAW_WIDTHS[spread] * np.sqrt(variances[spread]) * (rng.standard_normal(len(axes)) @ axes)
        gaps: Floats = axes[: len(arms)] @ (means[spread] + chance)
        return gaps

    def _posteriors(self, arms: Sequence[str]) -> tuple[Floats, Floats, Floats, Floats]:
        """Orthogonal axes, and for each spread the gaps' means and variances along them, and its log odds."""
        known, noise = self.table.of(arms), self._noise()
        information, axes = np.linalg.eigh(known["weight_products"])
        scores = known["total_products"] @ axes / noise
        variances = 1 / (np.maximum(information, 0) + 1 / _SPREADS)
        evidence = (scores**2 * variances + np.log(variances / _SPREADS)).sum(axis=1) / 2
        return axes, noise * scores * variances, noise**2 * variances, evidence + _LOG_ODDS

    def _noise(self) -> float:
        return max(math.sqrt(self.noise_variance), self.size / 100)

    def periods_per_draw(self, cost: float) -> float:
        return min(1 + cost / (_COST_SHARE * self._noise()), _LONGEST_HOLD)

    def describe(self, sign: float) -> dict[str, dict[str, float]]:
        """Under the likeliest spread."""
        if not (arms := sorted(self.table.places)):
            return {}
        axes, means, variances, log_odds = self._posteriors(arms)
        spread = log_odds.argmax()
        gaps, errors = axes @ means[spread], np.sqrt((axes - axes.mean(axis=0)) ** 2 @ variances[spread])
        rows = zip(arms, gaps.tolist(), errors.tolist(), strict=True)
        return {arm: {"gap": sign * gap, "error": error} for arm, gap, error in rows}

    def arrays(self) -> Arrays:
        common = [self.periods, self.recent_total, self.size, self.noise_variance]
        return {
            **self.table.arrays(),
            "totals_first": np.array(self.first),
            "totals_common": np.array(common),
        }

    def restore(self, arrays: Arrays) -> None:
        self.table.restore(arrays)
        self.first = arrays["totals_first"].tolist()
        self.periods, self.recent_total, self.size, self.noise_variance = arrays["totals_common"].tolist()
