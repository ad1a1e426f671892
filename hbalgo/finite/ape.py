"""APE: Lee et al. (2020), with Gumbel perturbations.

The paper draws the perturbations and plays the largest index. Here each arm's chance of winning that
draw is integrated, so that the logged probability is the true one. The choices have the same law.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hbalgo.assumptions import moment_order_setting, scale_setting
from hbalgo.exploring import radius_outweighs_lead
from hbalgo.facts import Facts
from hbalgo.finite.arm_records import RecordPolicy, Sample
from hbalgo.offer import Floats
from hbalgo.policy import Description, Problem
from hbalgo.settings import Settings

# A standard Gumbel draw falls outside these with a probability of about 1e-16.
_LOWEST_DRAW, _HIGHEST_DRAW = -3.6, 37.0


@dataclass(frozen=True, kw_only=True)
class ApeSettings(Settings):
    moment_order: float = moment_order_setting()
    scale: float = scale_setting("The scale s of the estimator and the perturbation; more explores more.")


@dataclass
class _Record(Sample):
    # Σ ψ(y / (s n^(1/p))).
    influence: float = field(default=0.0, metadata={"stored": "influence"})


class Ape(RecordPolicy[ApeSettings, _Record]):
    """The largest randomly perturbed robust estimate: stochastic payoffs whose moment bound is unknown."""

    name = "ape"
    settings_type = ApeSettings

    def __init__(self, settings: ApeSettings, problem: Problem) -> None:
        super().__init__(settings, problem, _Record)
        order = settings.moment_order
        g = (2 - order) / (order - 1)
        self._curvature = (2 * g ** (1 - 2 / order) + g ** (2 - 2 / order)) ** (-order / 2) if g else 0.5

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        return {"moment_order": facts.moment_order, "scale": facts.raw_moment ** (1 / facts.moment_order)}

    def _learn(self, record: _Record, payoff: float) -> None:
        order = self.settings.moment_order
        record.add(payoff)
        sizes = np.abs(record.values) / (self.settings.scale * record.count ** (1 / order))
        influences = np.copysign(np.log1p(sizes + self._curvature * sizes**order), record.values)
        record.influence = float(record.weights @ influences)

    def _spread(self, record: _Record) -> float:
        return self.settings.scale * math.pow(record.count, 1 / self.settings.moment_order - 1)

    def _among_played(self, records: Sequence[_Record]) -> Floats:
        spreads = np.array([self._spread(record) for record in records])
        return _chances_of_winning(spreads * [record.influence for record in records], spreads)

    def is_mostly_exploring(self) -> bool:
        if not (records := list(self._records.values())):
            return True
        estimates = np.array([self._spread(record) * record.influence for record in records])
        return radius_outweighs_lead(estimates, np.array([self._spread(record) for record in records]))

    def describe(self) -> Description:
        records = self._records.items()
        return Description(
            {
                "counts": {arm: record.count for arm, record in records},
                "estimates": {arm: self._spread(record) * record.influence for arm, record in records},
                "perturbation_scales": {arm: self._spread(record) for arm, record in records},
            }
        )


def _chances_of_winning(locations: Floats, spreads: Floats) -> Floats:
    """P(i has the largest location + spread × Gumbel) = ∫ (h_i/s_i) exp(−Σ h) dx, h_i = exp(−(x − m_i)/s_i).

    The winning index is above `start`, and each h_i dies away within a few of its own spreads from there.
    So a geometric grid resolves them all, and the trapezoid rule on it converges exponentially.
    """
    start = (locations + _LOWEST_DRAW * spreads).max()
    step = 0.35 / (math.log(len(spreads)) - _LOWEST_DRAW)
    nearest, furthest = spreads.min() / 20, spreads.max() * (_HIGHEST_DRAW - _LOWEST_DRAW)
    offsets = np.exp(np.arange(math.log(nearest), math.log(furthest), step))
    hazards = np.exp(((locations - start) - offsets[:, None]) / spreads)
    chances: Floats = (offsets * np.exp(-hazards.sum(axis=1))) @ hazards / spreads
    return chances / float(chances.sum())
