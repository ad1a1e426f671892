"""RobustUCB: Bubeck, Cesa-Bianchi and Lugosi, Bandits with Heavy Tail (2013)."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any, Literal

import numpy as np

from hbalgo.assumptions import ObservedMoment, exploration_setting, moment_bound_setting, moment_order_setting
from hbalgo.errors import InvalidInput
from hbalgo.exploring import radius_outweighs_lead
from hbalgo.facts import Facts
from hbalgo.finite.arm_records import RecordPolicy
from hbalgo.finite.robust_means import CatoniMean, Level, MedianOfMeans, RobustMean, TruncatedMean
from hbalgo.offer import Floats
from hbalgo.policy import Arrays, Description, Problem
from hbalgo.settings import Settings, setting
from hbalgo.ties import best_indices, shared_equally

_ESTIMATORS: dict[str, type[RobustMean]] = {
    "truncated": TruncatedMean,
    "median-of-means": MedianOfMeans,
    "catoni": CatoniMean,
}


@dataclass(frozen=True, kw_only=True)
class RobustUcbSettings(Settings):
    estimator: Literal["truncated", "median-of-means", "catoni"] = setting("How an arm's mean is estimated.")
    moment_order: float = moment_order_setting()
    moment_bound: float = moment_bound_setting(
        "A bound on the p-th moment of a payoff: raw for `truncated`, central for the other estimators."
    )
    exploration: float = exploration_setting()


class RobustUcb(RecordPolicy[RobustUcbSettings, RobustMean]):
    """The largest robust estimate plus its radius: stochastic payoffs with a known moment bound."""

    name = "robust-ucb"
    settings_type = RobustUcbSettings

    def __init__(self, settings: RobustUcbSettings, problem: Problem) -> None:
        if settings.estimator == "catoni" and settings.moment_order != 2:
            raise InvalidInput(
                "moment_order: the catoni estimator needs a finite variance; use 2, or another `estimator`"
            )
        super().__init__(settings, problem, _ESTIMATORS[settings.estimator])
        self._moment = ObservedMoment()

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        return {
            "estimator": "truncated",
            "moment_order": facts.moment_order,
            "moment_bound": facts.raw_moment,
        }

    def _level(self) -> Level:
        return Level(
            self.settings.moment_order, self.settings.moment_bound, 2 * math.log(self._observations + 1)
        )

    def _radii(self, records: Iterable[RobustMean]) -> Floats:
        """As published, before `exploration`."""
        return self._record_type.radii(np.array([record.count for record in records], float), self._level())

    def _among_played(self, records: Sequence[RobustMean]) -> Floats:
        radii, level = self._radii(records), self._level()
        if radii.max() == math.inf:
            return shared_equally(np.isinf(radii))
        estimates = np.array([record.estimate(level) for record in records])
        return shared_equally(best_indices(estimates, self.settings.exploration * radii))

    def _learn(self, record: RobustMean, payoff: float) -> None:
        if record.bounds_raw_moment:
            self._moment.add(abs(payoff) ** self.settings.moment_order)
        elif record.count:
            self._moment.add_difference(payoff - record.last_payoff, self.settings.moment_order)
        record.learn(payoff, self._level())

    def is_mostly_exploring(self) -> bool:
        records, level = self._records.values(), self._level()
        radii = self._radii(records)
        if not records or radii.max() == math.inf:
            return True
        estimates = np.array([record.estimate(level) for record in records])
        return radius_outweighs_lead(estimates, self.settings.exploration * radii)

    def _arrays(self) -> Arrays:
        return {**super()._arrays(), "moment": np.array(astuple(self._moment))}

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._moment = ObservedMoment(*arrays["moment"].tolist())

    def describe(self) -> Description:
        records, level = self._records, self._level()
        radii = dict(zip(records, self._radii(records.values()).tolist(), strict=True))
        ready = [arm for arm, radius in radii.items() if radius < math.inf]
        unknown = dict.fromkeys(records)
        state = {
            "counts": {arm: record.count for arm, record in records.items()},
            "estimates": unknown | {arm: records[arm].estimate(level) for arm in ready},
            "radii": unknown | {arm: self.settings.exploration * radii[arm] for arm in ready},
        }
        return Description(state, self._moment.warnings("moment_bound", self.settings.moment_bound))
